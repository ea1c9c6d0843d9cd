"""A Franka, as a program: `python -m stand_ins.franka BOARD HOST TASK STIFFNESS MASS TORQUE`.

franky-sim's server speaks the protocol. It is patched to listen on loopback alone, to have reflexes
at the thresholds that the client set, and to wait for a client that is late.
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
from stand_ins.physics import Estimates

CARTESIAN_REFLEX = (False,) * 7 + (True,) + (False,) * 33


class Server(FrankaRobotServer):
    @property
    def commanded(self):
        return bool(self._FrankaRobotServer__current_control_command.message_id)

    @property
    def robot_state(self):
        now, board = super().robot_state, self.robot.board
        if self.commanded:
            board["leftover"] = 0
        elif self.current_motion_id and board["leftover"]:
            now = now.replace(ddq_d=(float(board["leftover"]),) * 7)
        if board["reflex"]:
            return now.replace(robot_mode=protocol.RobotMode.kReflex, errors=CARTESIAN_REFLEX)
        return now

    def start_motion(self, controller, *others):
        modes = protocol.MoveCommandControllerMode
        self.robot.cartesian = controller == modes.kCartesianImpedance
        self.robot.board["moves"] += 1
        super().start_motion(controller, *others)

    def abort_move(self):
        if motion := self.current_motion_id:
            self.stop_motion(send_preemption_signal=False)
            self.reset_current_motion_id()
            move, aborted = protocol.RobotCommand.kMove, protocol.MoveStatus.kReflexAborted
            protocol.BaseCommand.send_response(self._tcp_socket, move, motion, aborted)

    def wait_for_command(self):
        """Without a real-time kernel, the client misses ticks, and a robot would abort."""
        if self.commanded:
            select.select([self._FrankaServer__udp_socket, self._tcp_socket], [], [], 0.5)


def patch(body, host):
    board = body.board

    class Loopback(socket.socket):
        def bind(self, address):
            super().bind((host, address[1]))

    def before(kind, action=lambda command: None, in_reflex=1):
        def handle(command, server, usual=kind.handle):
            if board["reflex"] and in_reflex is not None:
                return command.reply(in_reflex)
            action(command)
            return usual(command, server)

        kind.handle = handle

    def thresholds(command):
        torques = command.upper_torque_thresholds_nominal
        body.thresholds = np.array(torques), np.array(command.upper_force_thresholds_nominal[:3])

    franka_server.socket.socket = Loopback
    before(protocol.MoveCommand, in_reflex=protocol.MoveStatus.kCommandNotPossibleRejected)
    before(protocol.SetCollisionBehaviorCommand, thresholds)
    before(protocol.SetJointImpedanceCommand, lambda c: body.stiffness.update({False: c.K_theta}))
    before(protocol.SetCartesianImpedanceCommand, lambda c: body.stiffness.update({True: c.K_x}))
    before(protocol.AutomaticErrorRecoveryCommand, lambda _: board["reflex"].fill(False), None)


def main(path, host, task, *estimates):
    logging.disable()
    body = FrankaBody(open_board(path), task, Estimates(*map(float, estimates)))
    patch(body, host)
    (server := Server(body, [host])).init()
    board, due = body.board, time.monotonic()
    while True:
        due = max(due + TICK_S, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))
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
