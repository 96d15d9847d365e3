target_sources(${name} PRIVATE codegen/cases/case_file.cc)
