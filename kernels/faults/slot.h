// How a kernel tells the host about a bad index. docs/dev/architecture.md has the protocol.
#pragma once

#include <cstdint>

namespace surefoot::kernels {

// What was wrong with one list: of indices, of other values, or of the sums of their rows. The
// values of a floating list are the bits of doubles. Lives in mapped host memory.
struct FaultReport {
  uint32_t raised;  // written last: once it is set, the rest is complete
  int32_t list;     // IndexList::id
  int64_t count;
  int64_t first_position;  // row-major among the list's entries
  int64_t first_value;
  int64_t lowest;
  int64_t highest;
  uint64_t fingerprint;  // of all its entries, if they are integers
};

// Lives in device memory, and is zero until the call meets a bad index.
struct FailureFlags {
  uint32_t claimed;     // elects the one warp that writes the report
  uint32_t failed;      // what a gate tests
  uint32_t ballot;      // of the blocks of a pass that has one result. The last one zeroes it.
  uint32_t unreported;  // a kernel has left its fault to the report pass, which zeroes this
};

// Where one checked call's kernels report. A default slot stands for indices that are known to be
// good.
struct FaultSlot {
  FailureFlags* flags = nullptr;
  FaultReport* report = nullptr;
  uint32_t* process_flag = nullptr;  // shared by all slots, so that the host polls a single word
  bool has_report_pass = false;      // the lists are too long for one warp to read again
  uint8_t first_list = 0;  // among the call's lists, the place of the one that a kernel numbers 0
};

// What must hold before a kernel writes to an output.
enum class Gate : uint8_t {
  kNone,         // nothing: it uses a stand-in for each bad index, and reports it
  kSelfCheck,    // every block finds all of the (few) indices good
  kFailureFlag,  // no earlier kernel of the call has reported
  kUndo,         // an earlier kernel has reported. Only a move takes this gate.
};

// A kernel's part in its call's check.
struct KernelCheck {
  Gate gate = Gate::kNone;
  FaultSlot slot;
};

}  // namespace surefoot::kernels
