# Builds dlcomp.runtime._native: as a part of dlcomp, or alone, for the package dlcomp-runtime.
cmake_minimum_required(VERSION 3.18...4.0)
project(dlcomp_runtime LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra -Werror=implicit-function-declaration)

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

python_add_library(_native MODULE
  python.c affinity.c bernoulli.c context.c cpu.c device.c dlpack.c heap.c launches.c machine.c
  pool.c watch.c)
# With the stable ABI, one build serves every Python from 3.11 on.
set_target_properties(_native PROPERTIES SUFFIX .abi3.so)
target_compile_definitions(_native PRIVATE _GNU_SOURCE=1 Py_LIMITED_API=0x030B0000)
target_link_libraries(_native PRIVATE Python::NumPy Threads::Threads m ${CMAKE_DL_LIBS})
install(TARGETS _native DESTINATION dlcomp/runtime)

if(CMAKE_PROJECT_NAME STREQUAL PROJECT_NAME)
  set(package ${PROJECT_SOURCE_DIR}/../python/dlcomp)
  foreach(file __init__.py errors.py version.py py.typed)
    install(FILES ${package}/${file} DESTINATION dlcomp)
  endforeach()
  install(DIRECTORY ${package}/runtime ${package}/support DESTINATION dlcomp FILES_MATCHING REGEX "\\.pyi?$")
endif()
