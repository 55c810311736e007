"""One file a framework. Only these files import one."""
