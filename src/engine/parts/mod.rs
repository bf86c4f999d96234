//! Messages that are whole contiguous parts of the solver's arrays: all of a ring's, and a plan's longest.

mod device;
mod host;
