// Each public header that needs it begins with this, and ends with warnings_pop.hpp. MSVC warns of every
// `gnu::` attribute, and the headers define no macro that could hide those.

#ifdef _MSC_VER
#pragma warning(push)
#pragma warning(disable : 5030)
#endif
