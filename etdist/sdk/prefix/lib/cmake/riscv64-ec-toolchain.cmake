# Builds for the ET-SoC-1 with the tools in this prefix.
if(NOT DEFINED TOOLCHAIN_DIR)
  get_filename_component(TOOLCHAIN_DIR "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
endif()

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR riscv64)
set(TARGET_TRIPLE riscv64-unknown-elf)

set(etdist_tool "${TOOLCHAIN_DIR}/bin/${TARGET_TRIPLE}")
set(CMAKE_C_COMPILER "${etdist_tool}-gcc")
set(CMAKE_CXX_COMPILER "${etdist_tool}-g++")
set(CMAKE_ASM_COMPILER "${etdist_tool}-gcc")
set(CMAKE_LINKER "${etdist_tool}-ld")
set(CMAKE_AR "${etdist_tool}-ar")
set(CMAKE_RANLIB "${etdist_tool}-ranlib")
set(CMAKE_STRIP "${etdist_tool}-strip")
set(CMAKE_OBJCOPY "${etdist_tool}-objcopy")
set(CMAKE_OBJDUMP "${etdist_tool}-objdump")
set(CMAKE_NM "${etdist_tool}-nm")
set(CMAKE_SIZE "${etdist_tool}-size")
set(CMAKE_READELF "${etdist_tool}-readelf")
set(CMAKE_ASM_FLAGS_INIT -D_ASSEMBLER)

# A project that names only this file still finds DeviceUtils and the packages.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}" "${CMAKE_CURRENT_LIST_DIR}/cmake-modules")
list(APPEND CMAKE_PREFIX_PATH "${CMAKE_CURRENT_LIST_DIR}")
