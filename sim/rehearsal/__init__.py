"""The `rehearsal` drivers, with which you can practise the use of a real rig without hardware.

They are an ordinary arm driver and an ordinary camera driver, on the tabletop's MuJoCo models.
"""
