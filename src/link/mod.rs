//! Links: how one message each way gets between two ranks. Host links and device links each sit behind one trait.

pub(crate) mod channel;
pub(crate) mod deal;
pub(crate) mod device;
pub(crate) mod farewell;
pub(crate) mod host;
pub(crate) mod pairing;
pub(crate) mod protocol;
pub(crate) mod reduce;
pub(crate) mod route;
pub(crate) mod side;
