cmake_minimum_required(VERSION 3.18...3.31)
project(unrisk_fast LANGUAGES CXX)

option(UNRISK_WERROR "Treat compiler warnings as errors" OFF)
option(UNRISK_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(UNRISK_WIDE "Add a slow back end that tests the avx512 source on any CPU" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Link-time optimisation could move AVX code into a caller that every CPU runs.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${UNRISK_WERROR}>:-Werror>)
if(UNRISK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g)
  add_link_options(-fsanitize=address,undefined)
endif()

add_library(kernels STATIC cpp/dispatch.cpp cpp/match.cpp cpp/moments.cpp cpp/power.cpp
                           cpp/sweep.cpp)
target_include_directories(kernels PUBLIC cpp)
target_compile_options(kernels PRIVATE ${warnings})
target_link_libraries(kernels PUBLIC Threads::Threads)

# One source, compiled once per instruction set; dispatch.cpp chooses at run time.
function(add_instruction_set name vector_bytes)
  add_library(isa_${name} OBJECT cpp/isa/isa.cpp)
  target_compile_definitions(isa_${name} PRIVATE UNRISK_ISA=${name} UNRISK_BYTES=${vector_bytes})
  target_compile_options(isa_${name} PRIVATE ${warnings} -fno-math-errno -ffp-contract=fast ${ARGN})
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:isa_${name}>)
endfunction()

add_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_instruction_set(avx2 32 -mavx2 -mfma)
  # Tuned for Intel, a compiler would split the square roots into halves.
  add_instruction_set(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  target_compile_definitions(kernels PRIVATE UNRISK_HAS_AVX)
endif()
if(UNRISK_WIDE)
  add_instruction_set(wide 64 -Wno-psabi)  # no vector leaves its object file
  target_compile_definitions(kernels PRIVATE UNRISK_HAS_WIDE)
endif()

pybind11_add_module(_native NO_EXTRAS cpp/bindings.cpp cpp/table_bindings.cpp)
target_compile_options(_native PRIVATE ${warnings})
target_link_libraries(_native PRIVATE kernels)
install(TARGETS _native DESTINATION unrisk_fast/kernels)

set(pyx ${CMAKE_CURRENT_SOURCE_DIR}/src/unrisk_fast/cython_kernels)
add_custom_command(
  OUTPUT cython_kernels.cpp
  COMMAND Python::Interpreter -m cython --cplus -3 ${pyx}.pyx -o cython_kernels.cpp
  DEPENDS ${pyx}.pyx ${pyx}.pxd)
python_add_library(cython_kernels MODULE WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/cython_kernels.cpp)
target_link_libraries(cython_kernels PRIVATE kernels)
install(TARGETS cython_kernels DESTINATION unrisk_fast)
