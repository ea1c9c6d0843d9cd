"""Stand-ins for what the tests cannot have: arms, cameras, hosted models, the Hub and people.

Each module says what it simulates, and how a test makes it fail. None uses any network other than
loopback.

Arms with physics, which the makers' real SDKs talk to. They run in real time, so they are slow.
    stand_ins.lab: Start here. Sets up such arms, with a rig file and a calibration.
    stand_ins.piper: AgileX Pipers on a virtual CAN bus.
    stand_ins.franka: A Franka's control box, as a server in its own process.
    stand_ins.franka_body: That Franka's controllers and force sensing.
    stand_ins.physics: The MuJoCo world in which both kinds of arm move.
    stand_ins.camera: A camera that renders that world.
    stand_ins.board: The file that shares the true state with the test, and switches faults on.
    stand_ins.contact_trials: Drives such an arm into things, and measures the true forces.

Arms with no physics, which reach each target at once. Prefer them where they are enough.
    stand_ins.in_memory_rig: A real rig with in-memory Frankas, a camera and a scripted operator.
    stand_ins.arm_shapes: An SO-101, a Piper or a Franka that keeps its state between connections.

Servers.
    stand_ins.hosted: A hosted model's Chat Completions API, with scripted replies.
    stand_ins.hub: The Hugging Face Hub, with one repository.

Models and policies.
    stand_ins.scripted_policy: A policy that repeats a list of actions.
    stand_ins.planner: The hosted model that plans subtasks.
    stand_ins.reviewer: A policy that makes mistakes, and the hosted model that reviews it.

Other people's code and data.
    stand_ins.simulators: Simulators and policies such as a user might write.
    stand_ins.rollouts: Recordings in the formats of the original Show-Harness.
"""
