<!-- AgileX Piper. The links follow the modified Denavit-Hartenberg table of firmware S-V1.6-3 and
     later, with its joint ranges. The masses and the servo gains are estimates. -->
<mujoco model="piper">
  <compiler angle="degree"/>
  <default>
    <joint armature="0.05"/>
    <position kp="3000" kv="60" forcerange="-25 25" inheritrange="1"/>
    <geom type="capsule" rgba="0.74 0.75 0.78 1" mass="0" contype="0" conaffinity="0"/>
    <default class="motor"><geom type="cylinder" rgba="0.12 0.12 0.13 1"/></default>
    <default class="wrist"><position kp="1500" kv="30" forcerange="-8 8"/></default>
    <default class="finger">
      <joint type="slide" axis="0 1 0" range="0 0.035" armature="0.2" solreflimit="0.005 1"/>
      <geom type="box" contype="1" conaffinity="1" condim="4" friction="1.2 0.01 0"
            solref="0.005 1" solimp="0.98 0.995 0.001" rgba="0.2 0.2 0.22 1"/>
    </default>
  </default>
  <worldbody>
    <body name="base">
      <geom class="motor" type="box" size="0.045 0.045 0.006" pos="0 0 0.006"/>
      <geom class="motor" size="0.038" fromto="0 0 0 0 0 0.075"/>
      <body name="link1" pos="0 0 0.123" gravcomp="1">
        <joint name="joint1" range="-150 150"/>
        <geom type="cylinder" size="0.036" fromto="0 0 -0.048 0 0 0" mass="0.7"/>
        <body name="link2" euler="-90 0 -172.22" gravcomp="1">
          <joint name="joint2" range="0 180"/>
          <geom class="motor" size="0.035" fromto="0 0 -0.042 0 0 0.042"/>
          <geom size="0.025" fromto="0 0 0 0.28503 0 0" mass="1.2"/>
          <body name="link3" pos="0.28503 0 0" euler="0 0 -102.78" gravcomp="1">
            <joint name="joint3" range="-170 0"/>
            <geom class="motor" size="0.033" fromto="0 0 -0.038 0 0 0.038"/>
            <geom size="0.022" fromto="-0.02198 -0.02 0 -0.02198 -0.19 0" mass="0.5" contype="1"/>
            <body name="link4" pos="-0.02198 -0.25075 0" euler="90 0 0" gravcomp="1">
              <joint name="joint4" range="-100 100"/>
              <geom class="motor" size="0.029" fromto="0 0 -0.075 0 0 -0.025" mass="0.4"/>
              <body name="link5" euler="-90 0 0" gravcomp="1">
                <joint name="joint5" range="-70 70"/>
                <geom class="motor" size="0.028" fromto="0 0 -0.033 0 0 0.033"/>
                <geom type="cylinder" size="0.026" fromto="0 0 0 0 -0.091 0" mass="0.4"/>
                <body name="link6" pos="0 -0.091 0" euler="90 0 0" gravcomp="1">
                  <joint name="joint6" range="-120 120"/>
                  <geom class="motor" size="0.03" fromto="0 0 0 0 0 0.055" mass="0.3"/>
                  <body name="hand" euler="0 0 180" gravcomp="1">
                    <geom type="box" size="0.016 0.07 0.008" pos="0 0 0.063" mass="0.15"
                          contype="1" conaffinity="1"/>
                    <geom class="motor" type="box" size="0.018 0.021 0.011" pos="0.044 0 0.042"/>
                    <site name="tool" pos="0 0 0.126" group="4"/>
                    <camera name="wrist" pos="0.055 0 0.0626" xyaxes="0 -1 0 -0.966 0 -0.259" fovy="90"/>
                    <body name="finger_a" pos="0 0 0.071" childclass="finger" gravcomp="1">
                      <joint name="finger_a"/>
                      <geom size="0.009 0.006 0.023" pos="0 0.009 0.023" mass="0.02"/>
                      <geom size="0.009 0.005 0.009" pos="0 0.005 0.055" rgba="0.1 0.1 0.1 1"/>
                    </body>
                    <body name="finger_b" pos="0 0 0.071" euler="0 0 180" childclass="finger" gravcomp="1">
                      <joint name="finger_b"/>
                      <geom size="0.009 0.006 0.023" pos="0 0.009 0.023" mass="0.02"/>
                      <geom size="0.009 0.005 0.009" pos="0 0.005 0.055" rgba="0.1 0.1 0.1 1"/>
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
    <position joint="joint4" class="wrist"/>
    <position joint="joint5" class="wrist"/>
    <position joint="joint6" class="wrist"/>
    <position name="gripper" joint="finger_a" kp="2500" kv="50" forcerange="-40 40"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 1.5 -1.0 0 1.1 0 0.035 0.035"/>
  </keyframe>
</mujoco>
