"""What Jupyter starts."""

from ipykernel.kernelapp import IPKernelApp

from tensorlang.notebook.kernel import TensorlangKernel

IPKernelApp.launch_instance(kernel_class=TensorlangKernel)
