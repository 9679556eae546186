// Work on the CPU, which is timed on any machine.
#pragma once

namespace surefoot::bench {

void register_host_benchmarks();

}  // namespace surefoot::bench
