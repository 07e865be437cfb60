# The compiler knows the headers with which kernels write traces, so this target has nothing to add.
if(NOT TARGET esperantoTrace::et_trace)
  add_library(esperantoTrace::et_trace INTERFACE IMPORTED)
endif()
