#include "item_types.hpp"
#include "library.hpp"

EXPORTED MakeItems shared_items = SharedTypes::items;
EXPORTED MakeItems private_items = PrivateTypes::items;
