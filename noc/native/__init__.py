"""How plain Python becomes the compiled runtime. It lives here, as every layer needs it.

A `@routine` takes and returns 64-bit integers and views of `Struct`s. Numba compiles each one
alone, LLVM links and optimises them together, and later processes load only the object code.
"""
