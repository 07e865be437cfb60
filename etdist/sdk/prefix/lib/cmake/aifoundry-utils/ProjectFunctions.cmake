# For a project that is built from parts, some for the host and some for the chip. Each function
# takes the part's folder, its CMake flags as one string, and the parts that come before it.
include(ExternalProject)

if(NOT DEFINED ET_PLATFORM_PATH)
  get_filename_component(ET_PLATFORM_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
endif()
if(NOT DEFINED STAGING_DIR)
  set(STAGING_DIR "${CMAKE_INSTALL_PREFIX}")
endif()
list(APPEND CMAKE_MODULE_PATH "${ET_PLATFORM_PATH}/lib/cmake/cmake-modules")
list(APPEND CMAKE_PREFIX_PATH "${ET_PLATFORM_PATH}/lib/cmake")

function(etdist_add_part name flags earlier is_for_chip is_installed)
  separate_arguments(flags UNIX_COMMAND "${flags}")
  if(is_for_chip)
    list(PREPEND flags -DCMAKE_BUILD_TYPE=Release
         "-DCMAKE_TOOLCHAIN_FILE=${ET_PLATFORM_PATH}/lib/cmake/riscv64-ec-toolchain.cmake")
  endif()
  if(NOT is_installed)
    list(APPEND flags INSTALL_COMMAND "${CMAKE_COMMAND}" -E true)
  endif()
  ExternalProject_Add(${name}
    SOURCE_DIR "${CMAKE_SOURCE_DIR}/${PROJECT_BASE_DIR}/${name}"
    DEPENDS ${earlier}
    CMAKE_CACHE_ARGS "-DCMAKE_MODULE_PATH:PATH=${CMAKE_MODULE_PATH}"
                     "-DCMAKE_PREFIX_PATH:PATH=${STAGING_DIR};${CMAKE_PREFIX_PATH}"
    CMAKE_ARGS "-DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}" "-DCMAKE_INSTALL_PREFIX=${STAGING_DIR}"
               -DCMAKE_INSTALL_LIBDIR=lib "-DCMAKE_INSTALL_RPATH=$ORIGIN/../lib" ${flags})
  ExternalProject_Get_Property(${name} binary_dir)
  set(${name}_BINARY_DIR "${binary_dir}" PARENT_SCOPE)
endfunction()

macro(HostProject name flags)
  etdist_add_part(${name} "${flags}" "${ARGN}" NO YES)
endmacro()
macro(HostProjectNoInstall name flags)
  etdist_add_part(${name} "${flags}" "${ARGN}" NO NO)
endmacro()
macro(DeviceProject name flags)
  etdist_add_part(${name} "${flags}" "${ARGN}" YES YES)
endmacro()
macro(DeviceProjectNoInstall name flags)
  etdist_add_part(${name} "${flags}" "${ARGN}" YES NO)
endmacro()
