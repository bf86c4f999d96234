//! What one rank exchanges in each pattern, and the right answer, worked out without haloex.

use haloex::Op;

use super::mesh::Mesh;
use super::numbering::Numbering;
use super::options::Pattern;
use super::plain_mpi;

/// The depth of a grid's halo.
pub const HALO_WIDTH: usize = 2;

/// Positions of one component, as runs of equal length.
#[derive(Clone, Debug)]
pub struct Message {
    pub rank: i32,
    pub starts: Vec<u32>,
    pub run: usize,
}

/// How haloex is told of the pattern.
pub enum Form {
    /// The array holds `recv_start`, `recv_end`, `send_start` and `send_end`.
    Ring {
        count: usize,
        prev: i32,
        next: i32,
    },
    /// Each peer has one message each way.
    Lists,
    Grid {
        ranks: [usize; 3],
        periodic: [bool; 3],
        edge: usize,
    },
    /// A gather-scatter, whose messages are those of its boundary.
    Ids(Box<Numbering>),
    /// An all-reduce of the whole array, which has no messages of its own.
    AllReduce {
        to_host: bool,
    },
}

pub struct Problem {
    pub form: Form,
    /// Add or copy.
    pub op: Op,
    /// The messages between two ranks match in order.
    pub sends: Vec<Message>,
    pub recvs: Vec<Message>,
    /// One component before a round: whole numbers, whose sums are exact in any order.
    pub initial: Vec<f64>,
    pub expected: Vec<f64>,
}

impl Message {
    pub fn scattered(rank: i32, positions: Vec<u32>) -> Self {
        Self { rank, starts: positions, run: 1 }
    }

    /// Short runs are copied faster value by value.
    fn of_runs(rank: i32, starts: Vec<u32>, run: usize) -> Self {
        let message = Self { rank, starts, run };
        if run < 8 { Self::scattered(rank, message.positions().collect()) } else { message }
    }

    pub fn count(&self) -> usize {
        self.starts.len() * self.run
    }

    pub fn positions(&self) -> impl Iterator<Item = u32> {
        self.starts.iter().flat_map(|&start| start..start + self.run as u32)
    }
}

pub fn total(messages: &[Message]) -> usize {
    messages.iter().map(Message::count).sum()
}

/// Scatters the bits of a number, the same way on every rank.
pub fn hash(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

/// The initial value at a place that `key` names across the whole job.
pub fn value_at(key: u64) -> f64 {
    f64::from(1 + (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as u32)
}

/// Three factors of `number`, as equal as they come, the largest first.
pub fn factors(number: usize) -> [usize; 3] {
    let divisors: Vec<_> = (1..=number.isqrt()).filter(|divisor| number.is_multiple_of(*divisor)).collect();
    let pairs = divisors.iter().flat_map(|&small| divisors.iter().map(move |&middle| (small, middle)));
    let triples = pairs.filter(|(small, middle)| number.is_multiple_of(small * middle));
    let ordered = triples
        .map(|(small, middle)| [number / small / middle, middle, small])
        .filter(|it| it.iter().rev().is_sorted());
    ordered.min_by_key(|triple| triple.iter().sum::<usize>()).unwrap_or([number, 1, 1])
}

/// The coordinates of `index` in a box whose first direction runs fastest.
pub fn coordinates(index: usize, extent: [usize; 3]) -> [usize; 3] {
    [index % extent[0], index / extent[0] % extent[1], index / extent[0] / extent[1]]
}

pub fn index_of(at: [usize; 3], extent: [usize; 3]) -> usize {
    at[0] + extent[0] * (at[1] + extent[1] * at[2])
}

impl Problem {
    /// Collective.
    pub fn new(pattern: Pattern, size: usize, rank: i32, ranks: i32) -> Self {
        let (prev, next) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks);
        let sums =
            |(length, messages): (usize, Vec<Message>)| (Form::Lists, length, messages.clone(), messages);
        let mesh = || Mesh::new(size, ranks as usize, pattern == Pattern::Irregular);
        let (form, length, sends, recvs) = match pattern {
            Pattern::Ring => {
                let part = |rank, index| Message { rank, starts: vec![(index * size) as u32], run: size };
                let (sends, recvs) = (vec![part(prev, 2), part(next, 3)], vec![part(next, 1), part(prev, 0)]);
                (Form::Ring { count: size, prev, next }, 4 * size, sends, recvs)
            }
            Pattern::Indexed | Pattern::Shuffled => {
                sums(scattered(size, rank, [prev, next], pattern == Pattern::Shuffled))
            }
            Pattern::Mesh | Pattern::Irregular => {
                let (positions, messages) = mesh().shared_points(rank as usize);
                sums((positions.len(), messages))
            }
            Pattern::Grid => grid(size, rank as usize, ranks as usize),
            Pattern::Gather => {
                return mesh().gather(rank as usize, Self::new(Pattern::Mesh, size, rank, ranks));
            }
            Pattern::Allreduce | Pattern::AllreduceToHost => {
                return Self::allreduce(size, rank, ranks, pattern == Pattern::AllreduceToHost);
            }
        };
        let op = if matches!(form, Form::Lists) { Op::Add } else { Op::Copy };
        let initial: Vec<_> =
            (0..length as u64).map(|position| value_at((rank as u64) << 32 | position)).collect();
        let mut problem = Self { form, op, sends, recvs, expected: initial.clone(), initial };
        let arrived = problem.at_senders(|position| problem.initial[position as usize]);
        for (message, values) in problem.recvs.iter().zip(arrived) {
            for (position, value) in message.positions().zip(values) {
                let entry = &mut problem.expected[position as usize];
                *entry = if op == Op::Add { *entry + value } else { value };
            }
        }
        problem
    }

    fn allreduce(count: usize, rank: i32, ranks: i32, to_host: bool) -> Self {
        let value = |rank: i32, position: u64| value_at((rank as u64) << 32 | position);
        let sum = |position| (0..ranks).map(|rank| value(rank, position)).sum();
        Self {
            form: Form::AllReduce { to_host },
            op: Op::Add,
            sends: Vec::new(),
            recvs: Vec::new(),
            initial: (0..count as u64).map(|position| value(rank, position)).collect(),
            expected: (0..count as u64).map(sum).collect(),
        }
    }

    /// Whether a round on a GPU returns only once its result is on the host.
    pub fn ends_on_host(&self) -> bool {
        matches!(self.form, Form::AllReduce { to_host: true })
    }

    /// For each entry of each received message, `figure` of its position on the sender. Collective.
    pub fn at_senders(&self, figure: impl Fn(u32) -> f64) -> Vec<Vec<f64>> {
        let outgoing =
            self.sends.iter().map(|message| (message.rank, message.positions().map(&figure).collect()));
        let incoming: Vec<_> = self.recvs.iter().map(|message| (message.rank, message.count())).collect();
        plain_mpi::swap_lists(outgoing.collect(), &incoming)
    }

    /// Entries of one component.
    pub fn length(&self) -> usize {
        self.initial.len()
    }

    /// The bytes of the values that a round brings in.
    pub fn payload_bytes(&self, components: usize) -> usize {
        let values = match &self.form {
            Form::Ids(numbering) => numbering.repeated.len(),
            Form::AllReduce { .. } => self.length(),
            _ => total(&self.recvs),
        };
        8 * components * values
    }

    /// The bytes that a GPU must read and write in a round.
    pub fn traffic_bytes(&self, components: usize) -> usize {
        let (payload, index_bytes) = (self.payload_bytes(components), self.payload_bytes(1) / 2);
        match self.form {
            Form::Ring { .. } | Form::AllReduce { .. } => 2 * payload,
            Form::Grid { .. } => 4 * payload,
            Form::Lists => 5 * payload + 2 * index_bytes,
            // Every row of an element ends in repeated points, and memory moves in whole lines.
            Form::Ids(_) => 16 * components * self.length() + index_bytes,
        }
    }
}

/// `count` positions for each neighbour, drawn from an array four times that long.
fn scattered(count: usize, rank: i32, neighbours: [i32; 2], shuffled: bool) -> (usize, Vec<Message>) {
    let mut random = fastrand::Rng::with_seed(rank as u64);
    let mut lists = [Vec::with_capacity(count), Vec::with_capacity(count)];
    for group in 0..count as u32 {
        let first = random.u32(..4);
        lists[0].push(4 * group + first);
        lists[1].push(4 * group + (first + random.u32(1..4)) % 4);
    }
    if shuffled {
        lists.iter_mut().for_each(|list| random.shuffle(list));
    }
    let mut messages: Vec<_> =
        neighbours.into_iter().zip(lists).map(|(peer, list)| Message::scattered(peer, list)).collect();
    messages.dedup_by_key(|message| message.rank);
    (4 * count, messages)
}

/// A cube on each rank. The fastest direction is split first, since its faces are the strided ones.
fn grid(edge: usize, rank: usize, size: usize) -> (Form, usize, Vec<Message>, Vec<Message>) {
    let (ranks, padded) = (factors(size), [edge + 2 * HALO_WIDTH; 3]);
    let periodic = ranks.map(|along| along > 1 || size == 1);
    let face = |axis: usize, step: usize, depth: usize| {
        let (mut peer, mut corner, mut extent) = (coordinates(rank, ranks), [HALO_WIDTH; 3], [edge; 3]);
        (peer[axis], corner[axis], extent[axis]) = ((peer[axis] + step) % ranks[axis], depth, HALO_WIDTH);
        let start = |row: usize| {
            index_of([corner[0], corner[1] + row % extent[1], corner[2] + row / extent[1]], padded)
        };
        let starts = (0..extent[1] * extent[2]).map(|row| start(row) as u32).collect();
        Message::of_runs(index_of(peer, ranks) as i32, starts, extent[0])
    };
    let (mut sends, mut recvs) = (Vec::new(), Vec::new());
    for axis in (0..3).filter(|&axis| periodic[axis]) {
        let (down, up) = (ranks[axis] - 1, 1);
        sends.extend([face(axis, down, HALO_WIDTH), face(axis, up, edge)]);
        recvs.extend([face(axis, up, edge + HALO_WIDTH), face(axis, down, 0)]);
    }
    (Form::Grid { ranks, periodic, edge }, padded.iter().product(), sends, recvs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_are_as_near_to_cubes_as_their_size_allows() {
        let boxes = [(1, [1, 1, 1]), (4, [2, 2, 1]), (7, [7, 1, 1]), (27, [3, 3, 3]), (8192, [32, 16, 16])];
        boxes.into_iter().for_each(|(number, expected)| assert_eq!(factors(number), expected));
    }
}
