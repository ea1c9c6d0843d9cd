<!-- The table, the floor and the light. Lengths are in metres. The origin is on the table top,
     in the middle of the working area. -->
<mujoco model="table">
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <statistic extent="1" center="0 0 0.2"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <quality offsamples="0" numslices="18" numstacks="6" numquads="1"/>
    <map znear="0.005" zfar="10"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.72 0.77 0.83" rgb2="0.72 0.77 0.83" width="8" height="8"/>
    <texture name="checks" type="2d" builtin="checker" rgb1="1 1 1" rgb2="0.85 0.85 0.85" width="16" height="16"/>
    <material name="cloth" texture="checks" texrepeat="10 10"/>
  </asset>
  <default>
    <geom solref="0.005 1" solimp="0.98 0.995 0.001"/>
  </default>
  <worldbody>
    <light pos="-0.5 0.5 2" dir="0.3 -0.25 -1" type="directional" diffuse="0.45 0.45 0.45"
           specular="0 0 0" castshadow="false"/>
    <geom name="floor" type="plane" size="4 4 1" pos="0 0 -0.7" rgba="0.36 0.4 0.46 1"/>
    <geom name="table" type="box" size="0.55 0.62 0.02" pos="0.15 0 -0.02" rgba="0.74 0.65 0.52 1"/>
  </worldbody>
</mujoco>
