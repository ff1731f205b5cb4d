cmake_minimum_required(VERSION 3.18...4.0)
project(dlcomp LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

# Everything that generated code needs. It knows nothing of Python.
add_library(dlcomp_runtime OBJECT runtime/context.c runtime/heap.c runtime/machine.c runtime/pool.c)
target_compile_definitions(dlcomp_runtime PRIVATE _GNU_SOURCE)
target_link_libraries(dlcomp_runtime PUBLIC Threads::Threads m)

python_add_library(_native MODULE WITH_SOABI runtime/python.c)
target_link_libraries(_native PRIVATE dlcomp_runtime Python::NumPy ${CMAKE_DL_LIBS})
install(TARGETS _native DESTINATION dlcomp/runtime)
