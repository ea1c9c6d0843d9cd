"""Stands in for a Franka's control box, as a program that the real SDK connects to.

Usage: `python -m stand_ins.franka BOARD HOST TASK STIFFNESS MASS TORQUE`, where the last three
are the fields of `EstimateFactors`.

franky-sim's server speaks the network protocol, and `FrankaBody` simulates the arm. The server is
patched to listen only on a loopback address, to have collision reflexes at the thresholds that the
client set, and to wait for a client that is late. board.py lists the faults that a test can cause.
"""

import logging
import select
import socket
import sys
import time

import numpy as np
from franky_sim import franka_robot_protocol as protocol
from franky_sim import franka_server
from franky_sim.franka_robot_server import FrankaRobotServer

from stand_ins.board import open_board
from stand_ins.franka_body import TICK_S, FrankaBody
from stand_ins.physics import EstimateFactors

CARTESIAN_REFLEX_ERRORS = (False,) * 7 + (True,) + (False,) * 33
"""libfranka's error flags, with only `cartesian_reflex` set."""


class FrankaStandInServer(FrankaRobotServer):
    """franky-sim's server, with collision reflexes. It reads that class's private attributes."""

    @property
    def has_command(self):
        """Whether the client has sent a control command for the present motion."""
        return bool(self._FrankaRobotServer__current_control_command.message_id)

    @property
    def robot_state(self):
        state = super().robot_state
        board = self.robot.board
        if self.has_command:
            board["leftover"] = 0
        elif self.current_motion_id and board["leftover"]:
            state = state.replace(ddq_d=(float(board["leftover"]),) * 7)
        if board["reflex"]:
            reflex_mode = protocol.RobotMode.kReflex
            return state.replace(robot_mode=reflex_mode, errors=CARTESIAN_REFLEX_ERRORS)
        return state

    def start_motion(self, controller, *others):
        modes = protocol.MoveCommandControllerMode
        self.robot.is_cartesian = controller == modes.kCartesianImpedance
        self.robot.board["moves"] += 1
        super().start_motion(controller, *others)

    def abort_move(self):
        """Stop the present motion, if any, and tell the client that a reflex aborted it."""
        motion_id = self.current_motion_id
        if motion_id:
            self.stop_motion(send_preemption_signal=False)
            self.reset_current_motion_id()
            protocol.BaseCommand.send_response(
                self._tcp_socket,
                protocol.RobotCommand.kMove,
                motion_id,
                protocol.MoveStatus.kReflexAborted,
            )

    def wait_for_command(self):
        """During a motion, wait up to half a second for the client's next command.

        Without a real-time kernel the client misses ticks, for which a real robot would abort.
        """
        if self.has_command:
            select.select([self._FrankaServer__udp_socket, self._tcp_socket], [], [], 0.5)


def patch_franky_sim(body, host):
    """Make franky-sim listen only on `host`, and pass the client's settings on to `body`."""
    board = body.board

    class LoopbackSocket(socket.socket):
        def bind(self, address):
            super().bind((host, address[1]))

    def intercept(command_class, action=lambda command: None, reflex_status=1):
        """Call `action` before each command of this class is handled.

        During a reflex the command is rejected with `reflex_status`, unless that is `None`.
        """
        usual_handle = command_class.handle

        def handle(command, server):
            if board["reflex"] and reflex_status is not None:
                return command.reply(reflex_status)
            action(command)
            return usual_handle(command, server)

        command_class.handle = handle

    def set_thresholds(command):
        torques = command.upper_torque_thresholds_nominal
        body.thresholds = np.array(torques), np.array(command.upper_force_thresholds_nominal[:3])

    def set_joint_stiffness(command):
        body.joint_stiffness = command.K_theta

    def set_cartesian_stiffness(command):
        body.cartesian_stiffness = command.K_x

    def clear_reflex(command):
        board["reflex"].fill(False)

    franka_server.socket.socket = LoopbackSocket
    intercept(protocol.MoveCommand, reflex_status=protocol.MoveStatus.kCommandNotPossibleRejected)
    intercept(protocol.SetCollisionBehaviorCommand, set_thresholds)
    intercept(protocol.SetJointImpedanceCommand, set_joint_stiffness)
    intercept(protocol.SetCartesianImpedanceCommand, set_cartesian_stiffness)
    intercept(protocol.AutomaticErrorRecoveryCommand, clear_reflex, reflex_status=None)


def main(board_path, host, task, *estimates):
    """Serve one Franka, no faster than real time, until the process is killed."""
    logging.disable()
    body = FrankaBody(open_board(board_path), task, EstimateFactors(*map(float, estimates)))
    patch_franky_sim(body, host)
    server = FrankaStandInServer(body, [host])
    server.init()
    board = body.board
    next_tick = time.monotonic()
    while True:
        next_tick = max(next_tick + TICK_S, time.monotonic())
        time.sleep(max(0, next_tick - time.monotonic()))
        if board["silent"]:
            continue
        if board["reflex"]:
            server.abort_move()
        server.gripper_server._max_width = 0 if board["unhomed"] else 0.08
        server.wait_for_command()
        server.process_commands()
        if body.step():
            board["reflex"] = True
        server.send_state()


if __name__ == "__main__":
    main(*sys.argv[1:])
