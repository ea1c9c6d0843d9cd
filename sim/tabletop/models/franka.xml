<!-- Franka Research 3 with the Franka Hand: published link frames, joint ranges and masses. -->
<mujoco model="franka">
  <compiler angle="radian"/>
  <default>
    <joint armature="0.15"/>
    <position kp="9000" kv="180" forcerange="-87 87" inheritrange="1"/>
    <geom type="capsule" rgba="0.93 0.93 0.92 1" mass="0" contype="0" conaffinity="0"/>
    <default class="band"><geom type="cylinder" rgba="0.16 0.16 0.18 1"/></default>
    <default class="wrist"><position kp="3000" kv="60" forcerange="-12 12"/></default>
    <default class="finger">
      <joint type="slide" axis="0 1 0" range="0 0.04" armature="0.2" solreflimit="0.005 1"/>
      <geom type="box" contype="1" conaffinity="1" condim="4" friction="1.2 0.01 0"
            solref="0.005 1" solimp="0.98 0.995 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="link0">
      <geom type="box" size="0.1 0.085 0.02" pos="-0.03 0 0.02"/>
      <geom type="cylinder" size="0.068" fromto="0 0 0.04 0 0 0.14"/>
      <geom class="band" size="0.062" fromto="0 0 0.14 0 0 0.15"/>
      <body name="link1" pos="0 0 0.333" gravcomp="1">
        <joint name="joint1" range="-2.7437 2.7437"/>
        <geom size="0.058" fromto="0 0 -0.16 0 -0.035 0" mass="2.93"/>
        <body name="link2" quat="1 -1 0 0" gravcomp="1">
          <joint name="joint2" range="-1.7837 1.7837"/>
          <geom class="band" size="0.05" fromto="0 0 -0.096 0 0 0.096"/>
          <geom size="0.058" fromto="0 0 0.035 0 -0.17 0" mass="2.94"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0" gravcomp="1">
            <joint name="joint3" range="-2.9007 2.9007"/>
            <geom class="band" size="0.06" fromto="0 0 -0.14 0 0 -0.13"/>
            <geom size="0.054" fromto="0 0 -0.11 0.0825 0.035 0" mass="2.24"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0" gravcomp="1">
              <joint name="joint4" range="-3.0421 -0.1518"/>
              <geom class="band" size="0.046" fromto="0 0 -0.092 0 0 0.092"/>
              <geom size="0.054" fromto="0 0 0.035 -0.0825 0.11 0" mass="2.62"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0" gravcomp="1">
                <joint name="joint5" range="-2.8065 2.8065"/>
                <geom class="band" size="0.055" fromto="0 0 -0.265 0 0 -0.255"/>
                <geom size="0.042" fromto="0 0 -0.24 0 0.06 0" mass="2.33" contype="1"/>
                <body name="link6" quat="1 1 0 0" gravcomp="1">
                  <joint name="joint6" range="0.5445 4.5169"/>
                  <geom size="0.046" fromto="0 0 0 0.088 0 0" mass="1.82" contype="1"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0" gravcomp="1">
                    <joint name="joint7" range="-3.0159 3.0159"/>
                    <geom type="cylinder" size="0.044" fromto="0 0 0 0 0 0.09" mass="0.63"/>
                    <geom class="band" size="0.034" fromto="0 0 0.09 0 0 0.107"/>
                    <body name="hand" pos="0 0 0.107" quat="0.9238795 0 0 -0.3826834" gravcomp="1">
                      <geom type="box" size="0.022 0.1 0.031" pos="0 0 0.031" mass="0.73" contype="1" conaffinity="1"/>
                      <geom class="band" type="box" size="0.022 0.021 0.011" pos="0.044 0 0.02"/>
                      <site name="tool" pos="0 0 0.1034" group="4"/>
                      <camera name="wrist" pos="0.055 0 0.04" xyaxes="0 -1 0 -0.966 0 -0.259" fovy="90"/>
                      <body name="finger_a" pos="0 0 0.0584" childclass="finger" gravcomp="1">
                        <joint name="finger_a"/>
                        <geom size="0.009 0.006 0.018" pos="0 0.009 0.018" mass="0.02"/>
                        <geom size="0.009 0.005 0.009" pos="0 0.005 0.045" rgba="0.1 0.1 0.1 1"/>
                      </body>
                      <body name="finger_b" pos="0 0 0.0584" quat="0 0 0 1" childclass="finger" gravcomp="1">
                        <joint name="finger_b"/>
                        <geom size="0.009 0.006 0.018" pos="0 0.009 0.018" mass="0.02"/>
                        <geom size="0.009 0.005 0.009" pos="0 0.005 0.045" rgba="0.1 0.1 0.1 1"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <contact>
    <exclude body1="finger_a" body2="finger_b"/>
  </contact>
  <equality>
    <joint joint1="finger_a" joint2="finger_b" solref="0.005 1" solimp="0.98 0.995 0.001"/>
  </equality>
  <actuator>
    <position joint="joint1"/>
    <position joint="joint2"/>
    <position joint="joint3"/>
    <position joint="joint4"/>
    <position joint="joint5" class="wrist"/>
    <position joint="joint6" class="wrist"/>
    <position joint="joint7" class="wrist"/>
    <position name="gripper" joint="finger_a" kp="2500" kv="50" forcerange="-40 40"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0 -2.3 0 2.3 0.785 0.04 0.04"/>
  </keyframe>
</mujoco>
