# add_riscv_executable(NAME [SOURCE]...) makes the target NAME.elf, and with it NAME.map, NAME.bin
# and NAME.lst. It reads LINKER_SCRIPT, LINKER_SCRIPT_DEPENDENCY, SHARED_INC_DIR and
# TARGET_RUNTIME_OUTPUT_DIRECTORY. It is a macro, because callers read ELF_FILE afterwards.
macro(add_riscv_executable name)
  set(ELF_FILE ${name}.elf)
  add_executable(${ELF_FILE} ${ARGN})
  target_include_directories(${ELF_FILE} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/include")
  target_link_directories(${ELF_FILE} PRIVATE ${SHARED_INC_DIR})
  if(DEFINED TARGET_RUNTIME_OUTPUT_DIRECTORY)
    set_property(TARGET ${ELF_FILE} PROPERTY RUNTIME_OUTPUT_DIRECTORY "${TARGET_RUNTIME_OUTPUT_DIRECTORY}")
  endif()

  foreach(etdist_input IN ITEMS LINKER_SCRIPT LINKER_SCRIPT_DEPENDENCY)
    if(DEFINED ${etdist_input})
      get_filename_component(${etdist_input}_ABS_PATH "${${etdist_input}}" ABSOLUTE)
      set_property(TARGET ${ELF_FILE} APPEND PROPERTY LINK_DEPENDS "${${etdist_input}_ABS_PATH}")
    endif()
  endforeach()
  if(DEFINED LINKER_SCRIPT)
    target_link_options(${ELF_FILE} PRIVATE "-T${LINKER_SCRIPT_ABS_PATH}")
  endif()

  set(etdist_stem "$<TARGET_FILE_DIR:${ELF_FILE}>/${name}")
  target_link_options(${ELF_FILE} PRIVATE "SHELL:-Xlinker \"-Map=${etdist_stem}.map\"")
  add_custom_command(TARGET ${ELF_FILE} POST_BUILD VERBATIM
    COMMAND "${CMAKE_OBJCOPY}" -O binary $<TARGET_FILE:${ELF_FILE}> "${etdist_stem}.bin"
    COMMAND "${CMAKE_OBJDUMP}" -d $<TARGET_FILE:${ELF_FILE}> > "${etdist_stem}.lst")
endmacro()
