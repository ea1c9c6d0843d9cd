"""Reads a shape, a mesh or an MJCF file into a MuJoCo model of that object alone."""

import io
from pathlib import Path

import mujoco
import numpy as np
import trimesh

from showharness.errors import ShowHarnessError, reason
from showharness.sim.tabletop.props import BOX, CYLINDER, ELLIPSOID, SPHERE, Colour
from showharness.sim.tabletop.task_file.spec import ObjectSpec

MAX_MESH_BYTES, MAX_FACES = 100_000_000, 1_000_000
HULL_VERTICES = 256
HIDDEN_GROUP = 3
"""MuJoCo draws only the groups below this."""
MASS_KG = 0.05
"""Of a shape or a mesh. An MJCF model keeps its own."""
TRAY_WALL_M = 0.004


def load_model(spec: ObjectSpec, folder: Path, usual_colour: Colour) -> mujoco.MjSpec:
    if spec.mjcf is not None:
        model = _read_mjcf(_existing(folder, spec.mjcf))
    else:
        model = _read_mesh(_existing(folder, spec.mesh)) if spec.mesh is not None else _shape(spec)
        for geom in model.geoms:
            geom.mass, geom.friction = MASS_KG / len(model.geoms), (1, 0.005, 0.002)
            geom.condim = 3 if geom.type in (BOX, CYLINDER) else 6  # so that it stops rolling
    if spec.colour or spec.mjcf is None:
        for geom in model.geoms:
            geom.material, geom.rgba[:3] = "", spec.colour or usual_colour
    _scale(model, spec.scale)
    return model


def _existing(folder: Path, name: str) -> Path:
    if not (path := folder / Path(name).expanduser()).is_file():
        raise ShowHarnessError(f"There is no file {path}. Paths start from the task file's folder.")
    return path


def _shape(spec: ObjectSpec) -> mujoco.MjSpec:
    model, half = mujoco.MjSpec(), np.array(spec.lengths) / 2
    body = model.worldbody.add_body()
    if spec.shape == "cylinder":
        body.add_geom(type=CYLINDER, size=(half[0], half[2], 0))
    elif spec.shape == "tray":
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, -1)):
            size, pos = half.copy(), np.zeros(3)
            size[axis] = TRAY_WALL_M / spec.scale / 2
            pos[axis] = side * (half[axis] - size[axis])
            body.add_geom(type=BOX, size=size, pos=pos)
    else:
        ball = SPHERE if np.ptp(half) == 0 else ELLIPSOID
        body.add_geom(type=BOX if spec.shape == "box" else ball, size=half)
    return model


def _read_mesh(path: Path) -> mujoco.MjSpec:
    if (kind := path.suffix.lower()[1:]) not in ("obj", "stl"):
        raise ShowHarnessError(f"{path} is neither an OBJ nor an STL file. Export it as one.")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise ShowHarnessError(f"{path} is over {MAX_MESH_BYTES // 10**6} MB. Simplify the mesh.")
    content = path.read_bytes()
    if kind == "obj":  # only its comments and names can be other than ASCII
        content = content.decode("ascii", errors="ignore").encode()
    try:
        mesh = trimesh.load_mesh(io.BytesIO(content), file_type=kind, skip_materials=True)
    except Exception as error:  # its parsers share no base class
        raise ShowHarnessError(f"Cannot read the mesh {path}: {reason(error)}.") from error
    if not 4 <= len(mesh.faces) <= MAX_FACES:
        raise ShowHarnessError(
            f"{path} has {len(mesh.faces):,} faces. It needs 4 to {MAX_FACES:,}."
        )
    model = mujoco.MjSpec()
    asset = model.add_mesh(name="mesh", maxhullvert=HULL_VERTICES)
    asset.uservert, asset.userface = mesh.vertices.ravel(), mesh.faces.ravel()
    asset.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX  # the faces need not close
    model.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh")
    return model


def _read_mjcf(path: Path) -> mujoco.MjSpec:
    """Only the object is kept: not a floor, a light or a camera that the file shows it with."""
    try:
        model = mujoco.MjSpec.from_file(str(path.resolve()))
    except ValueError as error:
        raise ShowHarnessError(f"MuJoCo cannot load {path}: {reason(error)}.") from error
    if any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in model.joints):
        raise ShowHarnessError(
            f"{path} has a hinge or a slide, and a task file takes only rigid objects. Write a "
            "task class."
        )
    floors = [geom for geom in model.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    for extra in (*model.keys, *model.joints, *model.lights, *model.cameras, *floors):
        model.delete(extra)
    for site in model.sites:
        site.group = HIDDEN_GROUP
    if all(geom.group >= HIDDEN_GROUP for geom in model.geoms):  # it has only collision geoms
        for geom in model.geoms:
            geom.group = 0
    return model


def _scale(model: mujoco.MjSpec, factor: float) -> None:
    for mesh in model.meshes:
        mesh.scale *= factor
    for geom in model.geoms:
        geom.size *= factor
        geom.fromto *= factor
    for part in (*model.geoms, *model.bodies, *model.frames):
        part.pos *= factor
    for body in model.bodies:
        body.ipos *= factor
        body.inertia *= factor**2
        body.fullinertia *= factor**2
