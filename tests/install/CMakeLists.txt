cmake_minimum_required(VERSION 3.13)
project(echo C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(COPOOL REQUIRED IMPORTED_TARGET copool)

add_executable(echo echo.c)
target_link_libraries(echo PkgConfig::COPOOL)
