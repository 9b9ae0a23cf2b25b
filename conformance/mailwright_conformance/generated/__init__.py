"""Generated workloads: state machines that drive real agent processes, judged by the model."""

from mailwright_conformance.generated.runner import WorkloadResult, run_workload
from mailwright_conformance.generated.workloads import WORKLOADS, Workload

__all__ = ["WORKLOADS", "Workload", "WorkloadResult", "run_workload"]
