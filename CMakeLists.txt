cmake_minimum_required(VERSION 3.18...4.0)
project(dlcomp LANGUAGES C)

add_subdirectory(runtime)

# A standalone library has the runtime compiled into it, for its own target.
install(DIRECTORY runtime/ DESTINATION dlcomp/runtime/c
        FILES_MATCHING REGEX "\\.[ch]$" REGEX "/(python|bernoulli|device|dlpack|launches)\\.[ch]$" EXCLUDE)
