// What each tool's program calls. The function is in the tool's main.cc.
#ifndef HILO_TOOLS_LIBRARY_MAINS_H_
#define HILO_TOOLS_LIBRARY_MAINS_H_

namespace hilo {

int DebugMain(int argc, char** argv);
int ExecMain(int argc, char** argv);
int OptMain(int argc, char** argv);
int RunMain(int argc, char** argv);

}  // namespace hilo

#endif  // HILO_TOOLS_LIBRARY_MAINS_H_
