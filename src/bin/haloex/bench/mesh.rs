//! A box of order-7 hexahedra, split among the ranks. A rank works out its own part alone.

use std::collections::{BTreeMap, HashMap};

use haloex::Op;

use super::numbering::Numbering;
use super::problem::{Form, Message, Problem, coordinates, factors, hash, index_of, value_at};

const ORDER: usize = 7;
const ELEMENT: [usize; 3] = [ORDER + 1; 3];
const POINTS: usize = (ORDER + 1).pow(3);

pub struct Mesh {
    ranks: [usize; 3],
    /// The elements along each axis of one rank's block, and of the whole box.
    block: [usize; 3],
    whole: [usize; 3],
    irregular: bool,
}

impl Mesh {
    pub fn new(elements_per_rank: usize, ranks: usize, irregular: bool) -> Self {
        let (ranks, mut block) = (factors(ranks), factors(elements_per_rank));
        block.reverse();
        Self { ranks, block, whole: [0, 1, 2].map(|axis| ranks[axis] * block[axis]), irregular }
    }

    /// How far the irregular split moves a row of elements along `axis`, round the box. Such shears can be
    /// undone, so every rank keeps its number of elements and finds them without looking at the others'.
    fn shear(&self, element: [usize; 3], axis: usize) -> usize {
        let wave =
            |other: usize, period: f64| (element[other] as f64 / self.block[other] as f64 * period).sin();
        let height = 2.0 + wave((axis + 1) % 3, 4.1) + wave((axis + 2) % 3, 6.7);
        if self.irregular {
            (height * self.block[axis] as f64 / 8.0).round() as usize % self.whole[axis]
        } else {
            0
        }
    }

    fn owner(&self, mut element: [usize; 3]) -> usize {
        for axis in 0..3 {
            element[axis] = (element[axis] + self.shear(element, axis)) % self.whole[axis];
        }
        index_of([0, 1, 2].map(|axis| element[axis] / self.block[axis]), self.ranks)
    }

    fn elements(&self, rank: usize) -> impl Iterator<Item = [usize; 3]> {
        let place = coordinates(rank, self.ranks);
        (0..self.block.iter().product()).map(move |index| {
            let within = coordinates(index, self.block);
            let mut element = [0, 1, 2].map(|axis| place[axis] * self.block[axis] + within[axis]);
            for axis in (0..3).rev() {
                element[axis] =
                    (element[axis] + self.whole[axis] - self.shear(element, axis)) % self.whole[axis];
            }
            element
        })
    }

    /// The elements that touch `element`, each with its side along every axis: 0 below, 1 level, 2 above.
    fn neighbours(&self, element: [usize; 3]) -> impl Iterator<Item = ([usize; 3], [usize; 3])> {
        (0..27).map(|index| coordinates(index, [3; 3])).filter(|&side| side != [1; 3]).filter_map(
            move |side| {
                let other = [0, 1, 2].map(|axis| (element[axis] + side[axis]).wrapping_sub(1));
                (0..3).all(|axis| other[axis] < self.whole[axis]).then_some((other, side))
            },
        )
    }

    fn id(&self, element: [usize; 3], point: [usize; 3]) -> u64 {
        let at = [0, 1, 2].map(|axis| element[axis] * ORDER + point[axis]);
        1 + index_of(at, self.whole.map(|along| along * ORDER + 1)) as u64
    }

    /// The position of each id that `rank` shares, and each peer's list. As in Neko, the array holds each such
    /// point once, in the order that the elements reach them, and a list is in the order of a hash of the ids.
    pub fn shared_points(&self, rank: usize) -> (HashMap<u64, u32>, Vec<Message>) {
        let (mut positions, mut lists) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        for element in self.elements(rank) {
            let others = self.neighbours(element).map(|(other, side)| (self.owner(other), side));
            for (peer, side) in others.filter(|&(owner, _)| owner != rank) {
                lists.entry(peer).or_default().extend(contact(side).map(|point| {
                    let (id, next) = (self.id(element, point), positions.len() as u32);
                    (hash(id), id, *positions.entry(id).or_insert(next))
                }));
            }
        }
        let messages = lists.into_iter().map(|(peer, mut list)| {
            list.sort_unstable();
            list.dedup();
            Message::scattered(peer as i32, list.into_iter().map(|(_, _, position)| position).collect())
        });
        (positions, messages.collect())
    }

    /// Every point of every element of `rank`, with its id and the sum over all elements that hold it.
    pub fn gather(&self, rank: usize, boundary: Problem) -> Problem {
        let value = |element, point| {
            value_at((index_of(element, self.whole) * POINTS + index_of(point, ELEMENT)) as u64)
        };
        let points: Vec<_> = (0..POINTS).map(|index| coordinates(index, ELEMENT)).collect();
        let contacts: Vec<Vec<_>> =
            (0..27).map(|side| contact(coordinates(side, [3; 3])).collect()).collect();
        let (mut ids, mut initial, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for element in self.elements(rank) {
            let first = ids.len();
            ids.extend(points.iter().map(|&point| self.id(element, point) as i64));
            initial.extend(points.iter().map(|&point| value(element, point)));
            expected.extend_from_slice(&initial[first..]);
            for (other, side) in self.neighbours(element) {
                for &point in &contacts[index_of(side, [3; 3])] {
                    let there =
                        [0, 1, 2].map(|axis| if side[axis] == 1 { point[axis] } else { ORDER - point[axis] });
                    expected[first + index_of(point, ELEMENT)] += value(other, there);
                }
            }
        }
        // All values are positive, so exactly the repeated points change.
        let repeated =
            (0..ids.len() as u32).filter(|&at| initial[at as usize] != expected[at as usize]).collect();
        let numbering = Numbering::new(ids, repeated, boundary, self.shared_points(rank).0);
        Problem {
            form: Form::Ids(numbering.into()),
            op: Op::Add,
            sends: Vec::new(),
            recvs: Vec::new(),
            initial,
            expected,
        }
    }
}

/// The points of an element's face, edge or corner on `side`.
fn contact(side: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    let extent = side.map(|side| if side == 1 { ORDER + 1 } else { 1 });
    (0..extent.iter().product()).map(move |index| {
        let within = coordinates(index, extent);
        [0, 1, 2].map(|axis| within[axis] + side[axis] / 2 * ORDER)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(mesh: &Mesh, rank: usize) -> BTreeMap<usize, usize> {
        mesh.shared_points(rank).1.iter().map(|message| (message.rank as usize, message.count())).collect()
    }

    #[test]
    fn an_inner_block_has_six_faces_twelve_edges_and_eight_corners() {
        let mut sizes: Vec<_> = counts(&Mesh::new(8, 27, false), 13).into_values().collect();
        sizes.sort_unstable();
        assert_eq!(sizes, [[1; 8].as_slice(), &[15; 12], &[225; 6]].concat());
    }

    #[test]
    fn an_irregular_split_is_balanced_and_peers_agree_on_their_counts() {
        let mesh = Mesh::new(64, 8, true);
        let all: Vec<_> = (0..8).map(|rank| counts(&mesh, rank)).collect();
        for (rank, peers) in all.iter().enumerate() {
            assert!(mesh.elements(rank).all(|element| mesh.owner(element) == rank));
            assert!(peers.iter().all(|(&peer, count)| all[peer][&rank] == *count));
        }
        assert_ne!(all[0], counts(&Mesh::new(64, 8, false), 0));
    }
}
