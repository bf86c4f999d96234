//! The arrays of `check`, and the values that they start with.

use std::fmt::Debug;

use haloex::device::{Buffer, DeviceContext, Stream};
use haloex::{Error, Field, Result, Status, Value};

pub trait Number: Value + PartialEq + Debug {}
impl<T: Value + PartialEq + Debug> Number for T {}

/// A value from -15 to 15, so that any sum or product of three is exact in every element type.
pub fn value(rank: i32, round: u32, index: usize) -> i16 {
    let mixed = (index as u64 + 1).wrapping_mul(2 * (rank as u64 * 1_000_003 + u64::from(round)) + 1);
    ((mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % 31) as i16 - 15
}

/// An array on the host or on a GPU, and the first wrong value that it has held.
pub struct Array<T> {
    host: Vec<T>,
    device: Option<Buffer>,
    pub fault: Result<()>,
}

impl<T: Number> Array<T> {
    pub fn new(gpu: Option<&'static DeviceContext>, length: usize) -> Result<Self> {
        let device = gpu.map(|gpu| Buffer::new(gpu, length * size_of::<T>())).transpose()?;
        Ok(Self { host: vec![T::default(); length], device, fault: Ok(()) })
    }

    /// Gives the array this rank's values for a round, and returns its address.
    pub fn fill(&mut self, rank: i32, round: u32) -> Result<*mut T> {
        self.fill_with(|index| value(rank, round, index))
    }

    pub fn fill_with(&mut self, value: impl Fn(usize) -> i16) -> Result<*mut T> {
        self.host.iter_mut().enumerate().for_each(|(index, entry)| *entry = value(index).into());
        match &self.device {
            Some(buffer) => buffer.write(&self.host).map(|()| buffer.address() as *mut T),
            None => Ok(self.host.as_mut_ptr()),
        }
    }

    /// Fills the array, and returns it as a field of `components` equal parts.
    pub fn filled_field(&mut self, rank: i32, round: u32, components: usize) -> Result<Field<'_>> {
        let (data, size) = (self.fill(rank, round)?.cast(), self.host.len());
        // SAFETY: both copies of the array hold `size` elements, and the field borrows them.
        unsafe { Field::from_raw(T::ELEMENT, data, Some(size), components, size / components) }
    }

    /// Records the first entry that is not `right`. A wrong value does not stop the rounds, because the peers would
    /// wait for the rest of them.
    pub fn compare(&mut self, what: std::fmt::Arguments, right: impl Fn(usize) -> i16) -> Result<()> {
        if let Some(buffer) = &self.device {
            Stream::DEFAULT.synchronize()?;
            buffer.read(&mut self.host)?;
        }
        let wrong = (0..self.host.len()).find(|&index| self.host[index] != right(index).into());
        if let Some(index) = wrong.filter(|_| self.fault.is_ok()) {
            let (element, found, right) = (T::ELEMENT, self.host[index], right(index));
            let message = format!("{what} of {element}: entry {index} is {found:?} but should be {right}");
            self.fault = Err(Error::new(Status::Internal, message));
        }
        Ok(())
    }
}
