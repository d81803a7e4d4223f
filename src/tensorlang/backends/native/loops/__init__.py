"""The form between the IR and LLVM: stages of loops that compute scalar expressions over flat buffers."""
