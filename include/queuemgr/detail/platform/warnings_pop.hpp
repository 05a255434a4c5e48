// See warnings_push.hpp.

#ifdef _MSC_VER
#pragma warning(pop)
#endif
