"""Generated workloads: state machines that drive real agent processes, judged by the model."""

from mailwright_conformance.workloads.catalog import WORKLOADS, Workload
from mailwright_conformance.workloads.runner import WorkloadResult, run_workload

__all__ = ["WORKLOADS", "Workload", "WorkloadResult", "run_workload"]
