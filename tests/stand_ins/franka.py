"""franky-sim with a cube, as a program: `python -m stand_ins.franka BOARD HOST JOINT...`.

It is patched to report its true pose, to listen on loopback alone, to have reflexes, and to wait
for a client that is late.
"""

import logging
import select
import socket
import sys
import time
from xml.etree.ElementTree import SubElement

import numpy as np
from franky_sim import SimulationServer, franka_server
from franky_sim.base_simulator import BaseRobot
from franky_sim.franka_robot_protocol import (
    AutomaticErrorRecoveryCommand,
    BaseCommand,
    MoveCommand,
    MoveStatus,
    RobotCommand,
    RobotMode,
    SetCollisionBehaviorCommand,
)
from franky_sim.franka_robot_server import FrankaRobotServer
from franky_sim.mujoco_simulator import MujocoSimulator
from scipy.spatial.transform import Rotation

from stand_ins.board import open_board

BASE, TURN = np.array([0.5, 0, 0]), Rotation.from_euler("z", np.pi)
"""Where the base stands in `sim-franka`."""


def patch(board, host):
    kinematics, state = BaseRobot.kinematics, FrankaRobotServer.robot_state.fget
    move, recover = MoveCommand.handle, AutomaticErrorRecoveryCommand.handle
    errors = (False, False, False, False, False, False, False, True) + (False,) * 33

    class Loopback(socket.socket):
        def bind(self, address):
            super().bind((host, address[1]))

    def reported(server):
        """franky-sim gives the measured acceleration as the commanded one, even when none is."""
        now = state(server)
        if server._FrankaRobotServer__current_control_command.message_id:
            board["leftover"] = 0
        else:
            leftover = float(board["leftover"]) if server.current_motion_id else 0.0
            now = now.replace(ddq_d=(leftover,) * 7)
        return now.replace(robot_mode=RobotMode.kReflex, errors=errors) if board["reflex"] else now

    def unless_reflex(command, server):
        if board["reflex"]:
            return command.reply(MoveStatus.kCommandNotPossibleRejected)
        board["moves"] += 1
        return move(command, server)

    def thresholds(command, server, handle=SetCollisionBehaviorCommand.handle):
        return command.reply(1) if board["reflex"] else handle(command, server)

    def recovering(command, server):
        board["reflex"] = False
        recover(command, server)

    SetCollisionBehaviorCommand.handle = thresholds
    franka_server.socket.socket = Loopback
    BaseRobot.kinematics = lambda robot, q: kinematics(robot, q).copy()
    FrankaRobotServer.robot_state = property(reported)
    MoveCommand.handle, AutomaticErrorRecoveryCommand.handle = unless_reflex, recovering


def abort_move(server):
    if motion := server.current_motion_id:
        server.stop_motion(send_preemption_signal=False)
        server.reset_current_motion_id()
        aborted = MoveStatus.kReflexAborted
        BaseCommand.send_response(server._tcp_socket, RobotCommand.kMove, motion, aborted)


def wait_for_command(server):
    """Without a real-time kernel, the client misses ticks. franky then assumes that the robot
    extrapolated its commands. franky-sim does not, so the move would overshoot."""
    if server._FrankaRobotServer__current_control_command.message_id:
        select.select([server._FrankaServer__udp_socket, server._tcp_socket], [], [], 0.5)


def publish(board, sim, robot):
    cube = sim.data.joint("cube").qpos
    turned = TURN * Rotation.from_quat(cube[3:], scalar_first=True)
    arm = sim.data.qpos[[*robot._qpos_addrs, *robot._finger_qpos_addrs]]
    board["qpos"][:16] = [*arm, *(BASE + TURN.apply(cube[:3])), *turned.as_quat(scalar_first=True)]
    board["target"], board["closed"] = robot.state.q_d, robot._hand_goal_width < 0.001


def main(path, host, *joints):
    logging.disable()
    patch(board := open_board(path), host)
    with MujocoSimulator() as sim:
        gains = {"kp": (9000,) * 4 + (2000,) * 3, "kv": (350,) * 4 + (60,) * 3}  # to settle sooner
        robot = sim.add_robot([float(q) for q in joints], initial_hand_width=0.08, **gains)
        cube = SubElement(sim.worldbody, "body", name="cube", pos="0.46 0.04 0.0175")
        SubElement(cube, "freejoint", name="cube")
        SubElement(cube, "geom", type="box", size="0.0175 0.0175 0.0175", mass="0.03")
        with SimulationServer(sim, [host]) as server:
            while True:
                if board["silent"]:
                    time.sleep(0.01)
                    continue
                if board["reflex"]:
                    abort_move(server.robot_servers[0])
                wait_for_command(server.robot_servers[0])
                server.run_once()
                if board["ticks"] % 10 == 0:
                    publish(board, sim, robot)
                board["ticks"] += 1


if __name__ == "__main__":
    main(*sys.argv[1:])
