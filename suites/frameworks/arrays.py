import cupy

x = cupy.arange(1000, dtype=cupy.float32)
square = cupy.ElementwiseKernel("float32 x", "float32 y", "y = x * x", "square")
print(square(x).sum(), cupy.random.RandomState(1).rand(4), x @ x)
