package cpu

import "syscall"

// yieldCore lets the kernel run another thread, which on a busy PC may be the worker that we wait for.
func yieldCore() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
