"""Makes a MuJoCo model of one object of a task file, from a shape, a mesh or an MJCF file."""

import io
from pathlib import Path

import mujoco
import numpy as np
import trimesh

from showharness.errors import ShowHarnessError, one_line
from showharness.sim.tabletop.props import BOX, CYLINDER, ELLIPSOID, ITEM_FRICTION, SPHERE, Colour
from showharness.sim.tabletop.task_file.spec import ObjectSpec

MAX_MESH_BYTES = 100_000_000
MAX_FACES = 1_000_000
MAX_HULL_VERTICES = 256
"""A mesh's convex hull is simplified to this many vertices, which keeps collisions fast."""
HIDDEN_GROUP = 3
"""MuJoCo draws only the geoms and sites whose group is lower than this."""
MASS_KG = 0.05
"""The mass of a shape or a mesh. An MJCF model keeps its own masses."""
TRAY_WALL_M = 0.004
"""The thickness of a tray's walls and floor, whatever its `scale`."""


def load_model(spec: ObjectSpec, folder: Path, default_colour: Colour) -> mujoco.MjSpec:
    """Return a scaled and coloured model of one object. Paths in `spec` start from `folder`."""
    if spec.mjcf is not None:
        model = _read_mjcf(_find_file(folder, spec.mjcf))
    else:
        if spec.mesh is not None:
            model = _read_mesh(_find_file(folder, spec.mesh))
        else:
            model = _build_shape(spec)
        for geom in model.geoms:
            geom.mass = MASS_KG / len(model.geoms)
            geom.friction = ITEM_FRICTION
            geom.condim = 3 if geom.type in (BOX, CYLINDER) else 6  # 6 adds rolling friction
    if spec.colour or spec.mjcf is None:
        for geom in model.geoms:
            geom.material = ""
            geom.rgba[:3] = spec.colour or default_colour
    _scale_model(model, spec.scale)
    return model


def _find_file(folder: Path, name: str) -> Path:
    path = folder / Path(name).expanduser()
    if not path.is_file():
        raise ShowHarnessError(f"There is no file {path}. Paths start from the task file's folder.")
    return path


def _build_shape(spec: ObjectSpec) -> mujoco.MjSpec:
    half = np.array(spec.lengths) / 2
    model = mujoco.MjSpec()
    body = model.worldbody.add_body()
    if spec.shape == "cylinder":
        body.add_geom(type=CYLINDER, size=(half[0], half[2], 0))
    elif spec.shape == "tray":
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, -1)):  # four walls and the floor
            size = half.copy()
            size[axis] = TRAY_WALL_M / spec.scale / 2  # the model is scaled afterwards
            position = np.zeros(3)
            position[axis] = side * (half[axis] - size[axis])
            body.add_geom(type=BOX, size=size, pos=position)
    elif spec.shape == "box":
        body.add_geom(type=BOX, size=half)
    else:
        body.add_geom(type=SPHERE if np.ptp(half) == 0 else ELLIPSOID, size=half)
    return model


def _read_mesh(path: Path) -> mujoco.MjSpec:
    file_type = path.suffix.lower()[1:]
    if file_type not in ("obj", "stl"):
        raise ShowHarnessError(f"{path} is neither an OBJ nor an STL file. Export it as one.")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise ShowHarnessError(f"{path} is over {MAX_MESH_BYTES // 10**6} MB. Simplify the mesh.")
    content = path.read_bytes()
    if file_type == "obj":  # only comments and names can be non-ASCII, and MuJoCo needs neither
        content = content.decode("ascii", errors="ignore").encode()
    try:
        mesh = trimesh.load_mesh(io.BytesIO(content), file_type=file_type, skip_materials=True)
    except Exception as error:  # trimesh's parsers raise many types of exception
        raise ShowHarnessError(f"Cannot read the mesh {path}: {one_line(error)}.") from error
    if not 4 <= len(mesh.faces) <= MAX_FACES:  # the simplest solid, a tetrahedron, has 4 faces
        raise ShowHarnessError(
            f"{path} has {len(mesh.faces):,} faces. It needs 4 to {MAX_FACES:,}."
        )
    model = mujoco.MjSpec()
    asset = model.add_mesh(name="mesh", maxhullvert=MAX_HULL_VERTICES)
    asset.uservert = mesh.vertices.ravel()
    asset.userface = mesh.faces.ravel()
    asset.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX  # also works for a mesh with holes
    model.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh")
    return model


def _read_mjcf(path: Path) -> mujoco.MjSpec:
    """Read one rigid object. Leave out any floor, lights and cameras that the file also has."""
    try:
        model = mujoco.MjSpec.from_file(str(path.resolve()))
    except ValueError as error:
        raise ShowHarnessError(f"MuJoCo cannot load {path}: {one_line(error)}.") from error
    if any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in model.joints):
        raise ShowHarnessError(
            f"{path} has a hinge or a slide, and a task file takes only rigid objects. Remove the "
            "joint, or write a task class in Python."
        )
    floors = [geom for geom in model.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    for element in (*model.keys, *model.joints, *model.lights, *model.cameras, *floors):
        model.delete(element)
    for site in model.sites:
        site.group = HIDDEN_GROUP
    # A model that has only hidden collision geoms would be invisible, so show those geoms.
    if all(geom.group >= HIDDEN_GROUP for geom in model.geoms):
        for geom in model.geoms:
            geom.group = 0
    return model


def _scale_model(model: mujoco.MjSpec, factor: float) -> None:
    """Multiply all lengths by `factor`, in place. The masses that the model states are kept."""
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
