# cmake -B build -DCMAKE_PREFIX_PATH="$(python -c 'import surefoot; print(surefoot.__path__[0])')"
cmake_minimum_required(VERSION 3.25)
project(SurefootExample LANGUAGES CXX)

find_package(Surefoot REQUIRED)
add_executable(lookup lookup.cpp)
target_link_libraries(lookup PRIVATE Surefoot::surefoot)
