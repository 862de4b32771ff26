"""How the processes of one training, its ranks, are started and find each other."""

import os
import socket
import sys

from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from kneeml.errors import KneemlError
from kneeml.workspace.params.base import Scale

LOOPBACK = "127.0.0.1"
LOOPBACK_INTERFACES = {"linux": "lo", "darwin": "lo0"}


class Ranks(DDPStrategy):
    """On one machine they listen on loopback alone, since torch asks a peer for no login."""

    def __init__(self) -> None:
        # Some recipes leave parameters unused, such as the backbone's own positions.
        super().__init__(find_unused_parameters=True)

    def setup_distributed(self) -> None:
        self.set_world_ranks()
        # torchrun has opened the store already.
        if self.num_nodes == 1 and not TorchElasticEnvironment.detect():
            self._keep_to_loopback()
        super().setup_distributed()

    def _keep_to_loopback(self) -> None:
        os.environ["MASTER_ADDR"] = LOOPBACK
        if interface := LOOPBACK_INTERFACES.get(sys.platform):
            os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
        if self.is_global_zero and self.cluster_environment:
            port = self.cluster_environment.main_port
            # torch's own store would listen on every interface. It shares one that has its port.
            self._store = TCPStore(
                LOOPBACK,
                port,
                is_master=True,
                wait_for_workers=False,
                multi_tenant=True,
                master_listen_fd=socket.create_server((LOOPBACK, port)).detach(),
            )


def cluster_for(scale: Scale) -> ClusterEnvironment | None:
    """None leaves the choice to Lightning.

    Under SLURM, it would wait for a process for each task that the job asked for. But a job's
    script is one process, and only `srun` starts more.
    """
    is_slurm, ranks = SLURMEnvironment.detect(), scale.devices * scale.nodes
    started = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) if is_slurm else 1
    if started == ranks > 1 and int(os.environ.get("SLURM_NNODES", scale.nodes)) == scale.nodes:
        # Lightning refuses a job that asked for `--ntasks` alone.
        os.environ["SLURM_NTASKS_PER_NODE"] = str(scale.devices)
        return SLURMEnvironment()
    if ranks > 1 and started not in (1, scale.nodes):
        raise KneemlError(
            f"params.yaml: `scale` asks for {ranks} ranks, and srun started {started} tasks. Give "
            f"it --nodes={scale.nodes}, and --ntasks-per-node=1 or {scale.devices}."
        )
    has_node_rank = started == 1 or "NODE_RANK" in os.environ
    if scale.nodes > 1 and not (
        {"MASTER_ADDR", "MASTER_PORT"} <= set(os.environ) and has_node_rank
    ):
        raise KneemlError(
            f"params.yaml: scale.nodes is {scale.nodes}, and the nodes cannot find each other. "
            "Give each MASTER_ADDR, MASTER_PORT and its NODE_RANK, or set scale.nodes to 1."
        )
    return LightningEnvironment() if is_slurm else None
