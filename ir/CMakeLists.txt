file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} formats/*.proto)
hilo_library(ir SOURCES *.cc PROTOS ${protos}
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::span absl::inlined_vector
         absl::function_ref absl::flat_hash_map absl::flat_hash_set Threads::Threads
  PRIVATE hilo_z hilo_zip)

# A conda environment has GNU libiconv's iconv.h, which renames these three functions. This names
# them back, so that every build calls the C library's and needs no further library.
set_source_files_properties(formats/unwrap.cc PROPERTIES COMPILE_DEFINITIONS
  "libiconv=iconv;libiconv_open=iconv_open;libiconv_close=iconv_close")
