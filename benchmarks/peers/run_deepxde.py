"""Fit the cavity with DeepXDE on PyTorch, by Adam and then L-BFGS.

The modes `known` and `blind` have the settings that reached their targets soonest, and run until
they are stopped. `adam-step` prints the seconds that one Adam step of paper A's PINN takes.
"""

import os
import time
from dataclasses import dataclass

os.environ["DDE_BACKEND"] = "pytorch"

import common
import deepxde as dde
import numpy as np
import torch

SQUARE = dde.geometry.Rectangle([0, 0], [1, 1])


@dataclass(frozen=True)
class Settings(common.Problem):
    gain: float = 2.0
    adam_steps: int = 500
    adam_rate: float = 1e-2


MODES = {
    "known": Settings(hidden=(20,) * 3, physics=4.0, walls=4.0, grid=24),
    "blind": Settings(hidden=(12,) * 4, physics=0.5, walls=0.0, grid=20, adam_steps=300),
}


def gradient(field: torch.Tensor, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return dde.grad.jacobian(field, x, i=0).split(1, dim=1)


def viscous(field: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return common.VISCOSITY * sum(dde.grad.hessian(field, x, i=axis, j=axis) for axis in (0, 1))


def velocity_at(table: np.ndarray) -> dde.icbc.PointSetBC:
    return dde.icbc.PointSetBC(table[:, :2], table[:, 2:], component=[0, 1])


class NavierStokes(dde.icbc.PointSetBC):
    """The equations, at their own points only.

    Given as a `pde`, they would also be differentiated at all 2,500 readings, to no purpose.
    """

    def __init__(self, net: torch.nn.Module, settings: Settings) -> None:
        points = common.interior(settings.grid, settings.crowding)
        super().__init__(points[:1], 0)
        self.net = net
        self.at = torch.tensor(points, dtype=torch.float32)
        self.fade = common.corner_fade(*self.at.split(1, dim=1), settings.corner)

    def error(self, *_) -> torch.Tensor:
        x = self.at.clone().requires_grad_()
        u, v, p = self.net(x).split(1, dim=1)
        (u_x, u_y), (v_x, v_y), (p_x, p_y) = (gradient(field, x) for field in (u, v, p))
        along_x = u * u_x + v * u_y + p_x - viscous(u, x)
        along_y = u * v_x + v * v_y + p_y - viscous(v, x)
        return self.fade * torch.hstack([along_x, along_y, u_x + v_y])


class Checkpoints(dde.callbacks.Callback):
    def on_epoch_end(self) -> None:
        common.checkpoint(weight.detach() for weight in self.model.net.parameters())


def train(settings: Settings, readings: np.ndarray, seed: int) -> None:
    net = dde.nn.FNN([2, *settings.hidden, 3], "tanh", "zeros")
    net.apply_feature_transform(lambda x: 2 * x - 1)
    start = common.first_layers(settings.hidden, settings.gain, seed)
    net.load_state_dict(dict(zip(net.state_dict(), map(torch.as_tensor, start), strict=True)))
    tables, trust = zip(*settings.tables(readings), strict=True)
    terms = [NavierStokes(net, settings), *map(velocity_at, tables)]
    weights = [settings.physics, *trust]
    model = dde.Model(dde.data.PDE(SQUARE, None, terms), net)
    model.compile("adam", lr=settings.adam_rate, loss_weights=weights, verbose=0)
    model.train(iterations=settings.adam_steps, verbose=0)
    dde.optimizers.set_LBFGS_options(maxcor=50, gtol=0, maxiter=10**6)
    dde.optimizers.LBFGS_options.update(iter_per_step=100, fun_per_step=1000)  # a checkpoint each
    model.compile("L-BFGS", loss_weights=weights, verbose=0)
    model.train(callbacks=[Checkpoints()], verbose=0)


class StepClock(dde.callbacks.Callback):
    def on_train_begin(self) -> None:
        self.ticks: list[float] = []

    def on_epoch_end(self) -> None:
        self.ticks.append(time.perf_counter())


def adam_step_seconds(readings: np.ndarray, seed: int) -> float:
    """The median of 100 steps, after 20 to warm up."""
    dde.config.set_random_seed(seed)
    walls = common.boundary()
    # DeepXDE puts the boundary's points first, and drops their rows from what `pde` returns.
    measured = torch.tensor(np.vstack([walls, readings])[:, 2:], dtype=torch.float32)

    def pde(x: torch.Tensor, fields: torch.Tensor) -> list[torch.Tensor]:
        """The conservative residuals, and the misfits, which share their points."""
        u, v, p = fields.split(1, dim=1)
        uv_x, uv_y = gradient(u * v, x)
        return [
            gradient(u, x)[0] + gradient(v, x)[1],
            gradient(u * u + p, x)[0] + uv_y - viscous(u, x),
            uv_x + gradient(v * v + p, x)[1] - viscous(v, x),
            *(fields[:, :2] - measured).split(1, dim=1),
        ]

    net = dde.nn.PFNN([2, 32, 20, 20, 20, *[[20, 20, 20]] * 3, 3], "sin", "He normal")
    model = dde.Model(dde.data.PDE(SQUARE, pde, velocity_at(walls), anchors=readings[:, :2]), net)
    model.compile("adam", lr=1e-3, verbose=0)
    clock = StepClock()
    model.train(iterations=121, callbacks=[clock], verbose=0)
    return float(np.median(np.diff(clock.ticks[20:])))


if __name__ == "__main__":
    args = common.arguments(__doc__, [*MODES, "adam-step"])
    if args.mode in MODES:
        train(MODES[args.mode], args.readings, args.seed)
    else:
        print(adam_step_seconds(args.readings, args.seed))
