"""An ordinary arm driver and camera on our simulator, to rehearse a real rig with no hardware."""
