cmake_minimum_required(VERSION 3.18...4.0)
project(nearest LANGUAGES C)

find_program(DLCOMP dlcomp REQUIRED)
find_package(Threads REQUIRED)
add_executable(nearest main.c)
target_include_directories(nearest PRIVATE ${PROJECT_BINARY_DIR})

foreach(name embed match)
  set(model ${PROJECT_SOURCE_DIR}/${name}.onnxtxt)
  set(library ${PROJECT_BINARY_DIR}/lib${name}.a)
  add_custom_command(
    OUTPUT ${library} ${name}.h
    COMMAND ${DLCOMP} compile ${model} --emit c-library -o ${library}
    DEPENDS ${model}
    VERBATIM)
  target_sources(nearest PRIVATE ${name}.h)
  target_link_libraries(nearest PRIVATE ${library})
endforeach()
target_link_libraries(nearest PRIVATE m Threads::Threads)
