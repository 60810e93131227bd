cmake_minimum_required(VERSION 3.20)
project(Tiny LANGUAGES C CXX)

find_package(MLIR REQUIRED CONFIG)
add_subdirectory(../.. shardwright)

add_executable(tiny-compile dialect.cc main.cc)
target_link_libraries(tiny-compile PRIVATE Shardwright::Core MLIRFuncDialect MLIRParser)

target_compile_options(tiny-compile PRIVATE -fno-rtti)
target_include_directories(tiny-compile PRIVATE ${PROJECT_BINARY_DIR})

list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
foreach(kind dialect op)
  foreach(part decls defs)
    add_custom_command(
      OUTPUT tiny_${kind}_${part}.inc
      COMMAND mlir-tblgen -gen-${kind}-${part} ${includes} ${PROJECT_SOURCE_DIR}/tiny.td
              -o tiny_${kind}_${part}.inc
      DEPENDS tiny.td)
    target_sources(tiny-compile PRIVATE tiny_${kind}_${part}.inc)
  endforeach()
endforeach()
