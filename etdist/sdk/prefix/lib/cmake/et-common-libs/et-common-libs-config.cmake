# The compiler knows the SDK's headers and libraries, so these targets have nothing to add.
foreach(etdist_component cm-umode erbium-soc1sim)
  set(et-common-libs_${etdist_component}_FOUND TRUE)
  if(NOT TARGET et-common-libs::${etdist_component})
    add_library(et-common-libs::${etdist_component} INTERFACE IMPORTED)
  endif()
endforeach()

foreach(etdist_component IN LISTS et-common-libs_FIND_COMPONENTS)
  if(et-common-libs_FIND_REQUIRED_${etdist_component} AND NOT et-common-libs_${etdist_component}_FOUND)
    set(et-common-libs_FOUND FALSE)
    set(et-common-libs_NOT_FOUND_MESSAGE "etdist has cm-umode and erbium-soc1sim, but no ${etdist_component}.")
  endif()
endforeach()

include(CMakeFindDependencyMacro)
find_dependency(esperantoTrace)
