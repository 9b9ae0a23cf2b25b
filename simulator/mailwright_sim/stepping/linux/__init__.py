"""What stepping needs of the kernel: its system calls, a seccomp filter, and other processes."""
