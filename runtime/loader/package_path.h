// Finds the files that come with Hilo, and those that other Python packages bring: NVIDIA's
// assembler and libraries, and SciPy's OpenBLAS.
//
//   site-packages/
//     hilo/                   InstallPrefix()
//       lib/libhilo.so        this code
//       share/hilo/ocml.bc
//     nvidia/cu13/bin/ptxas   FindInPythonPackages("nvidia/*/bin/ptxas")
#ifndef HILO_RUNTIME_LOADER_PACKAGE_PATH_H_
#define HILO_RUNTIME_LOADER_PACKAGE_PATH_H_

#include <string>
#include <string_view>
#include <vector>

namespace hilo {

// The directory above the one that holds Hilo's code, be that a shared library or a program.
std::string InstallPrefix();

// The files that match `glob` under each directory of $HILO_PACKAGE_PATH, which the Python package
// sets from sys.path, and then under the directory that holds the package `hilo`, if this code lies
// in one.
std::vector<std::string> FindInPythonPackages(std::string_view glob);

}  // namespace hilo

#endif  // HILO_RUNTIME_LOADER_PACKAGE_PATH_H_
