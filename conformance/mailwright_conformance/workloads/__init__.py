"""Generated workloads: state machines that drive real agent processes, judged by the model."""
