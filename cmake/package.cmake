# `cpack` in the build directory makes two Debian packages: hilo, with the tools, and libhilo-dev.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Hilo maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_COMPONENT_PROGRAMS_GROUP tools)
set(CPACK_COMPONENT_MANUAL_GROUP tools)
set(llvm ${HILO_LLVM_VERSION})

# dpkg-shlibdeps finds what is linked, but for libLLVM, which lies outside its paths. That and what
# is opened or started at run time are named here.
set(CPACK_DEBIAN_TOOLS_PACKAGE_NAME hilo)
set(CPACK_DEBIAN_TOOLS_DESCRIPTION "The command-line tools and the PJRT plugin.")
set(CPACK_DEBIAN_TOOLS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_TOOLS_PACKAGE_DEPENDS "libllvm${llvm}, libopenblas0-pthread | libopenblas0, rocm-device-libs")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
set(CPACK_DEBIAN_TOOLS_PACKAGE_RECOMMENDS "bash-completion, graphviz")
set(CPACK_DEBIAN_TOOLS_PACKAGE_SUGGESTS "openmpi-bin")

# What the libraries of find_package(Hilo) link.
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libhilo-dev)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The headers, the static libraries and find_package(Hilo).")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
string(JOIN ", " CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS "hilo (= ${PROJECT_VERSION})"
  "g++ | c++-compiler" libabsl-dev libprotobuf-dev libre2-dev libzip-dev libzstd-dev zlib1g-dev
  liblld-${llvm}-dev libmlir-${llvm}-dev llvm-${llvm}-dev)

include(CPack)
