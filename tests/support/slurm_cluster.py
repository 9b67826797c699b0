"""A real single-node Slurm cluster on loopback, with a private configuration, ports, key and state."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.engine_runner import wait_until

_PATH = f"{os.environ['PATH']}:/usr/sbin"


def list_missing_programs():
    return [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name, path=_PATH)]


def _find_free_ports():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


class SlurmCluster:
    def __init__(self, directory, cpu_count, gpu_count):
        self.directory = directory
        self.config_path = directory / "slurm.conf"
        self._hidden_job_count = 0
        self._environment = os.environ | {"SLURM_CONF": str(self.config_path), "PATH": _PATH}
        self._daemons = {}
        host = socket.gethostname().partition(".")[0]
        user = getpass.getuser()
        controller_port, node_port = _find_free_ports()
        # Slurm allocates a GPU as a device file, and never opens it.
        device_files = [directory / f"gpu{index}" for index in range(gpu_count)]
        for path in device_files:
            path.touch()
        gres = f"Gres=gpu:{gpu_count}" if gpu_count else ""
        (directory / "gres.conf").write_text("".join(f"Name=gpu File={path}\n" for path in device_files))
        self.config_path.write_text(f"""
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=5
KillWait=120
MailProg=/bin/true
ReturnToService=2
{"GresTypes=gpu" if gpu_count else ""}
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpu_count} RealMemory=4000 {gres}
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=other Nodes=ALL State=UP
PartitionName=closed Nodes=ALL State=DOWN
""")

    def run_command(self, *arguments):
        return subprocess.run(arguments, env=self._environment, capture_output=True, text=True).stdout

    def start_daemon(self, program, *arguments):
        with (self.directory / f"{program}.log").open("ab") as log:
            self._daemons[program] = subprocess.Popen(
                [program, *arguments], env=self._environment, stdout=log, stderr=log, cwd=self.directory
            )

    def stop_daemon(self, program):
        daemon = self._daemons.pop(program)
        daemon.terminate()
        try:
            daemon.wait(20)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def _query_jobs(self, fields="%i", states="all"):
        return self.run_command(
            "squeue", "--noheader", "--sort=i", f"--states={states}", f"--format={fields}"
        ).splitlines()

    def hide_existing_jobs(self):
        self._hidden_job_count = len(self._query_jobs())

    def list_submitted_jobs(self, fields="%j"):
        """List the jobs submitted since `hide_existing_jobs`. `fields` is a format string of squeue."""
        return self._query_jobs(fields)[self._hidden_job_count :]

    def list_active_jobs(self, fields="%i"):
        return self._query_jobs(fields, "PENDING,RUNNING,COMPLETING")

    def cancel_active_jobs(self):
        for job in self.list_active_jobs():
            self.run_command("scancel", job)
        wait_until(lambda: not self.list_active_jobs(), poll_interval=0.2)


@contextmanager
def run_cluster(cpu_count, gpu_count):
    with ExitStack() as stack:
        # A socket's path must be short, and munge requires all its parent directories to be world-accessible.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        directory.chmod(0o755)
        key_path = directory / "munge.key"
        key_path.touch(0o600)
        key_path.write_bytes(os.urandom(128))
        cluster = SlurmCluster(directory, cpu_count, gpu_count)
        files = {"key-file": key_path, "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        cluster.start_daemon(
            "munged", "--foreground", *(f"--{name}={directory / path}" for name, path in files.items())
        )
        stack.callback(cluster.stop_daemon, "munged")
        wait_until((directory / "munge.socket").exists, 60)
        for program in ("slurmctld", "slurmd"):
            cluster.start_daemon(program, "-D")
            stack.callback(cluster.stop_daemon, program)
        wait_until(
            lambda: cluster.run_command("sinfo", "--noheader", "--partition=main", "--format=%t") == "idle\n", 60, 0.2
        )
        yield cluster
