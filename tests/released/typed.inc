  ! Each generic call, with the array itself, its address, a haloex_array and a list of them.
  subroutine TYPED()
    integer, parameter :: add = HALOEX_OP_ADD, host = HALOEX_MEMORY_HOST, element = ELEMENT
    logical, parameter :: no = .false.
    ELEMENT_TYPE, target :: u(2), a(1, 1), b(1, 1), c(1, 1), d(1, 1)
    integer(c_int64_t) :: ids(2)
    type(haloex_array) :: array
    type(haloex_halo) :: halos(1)
    logical :: ready
    integer :: transport

    u = [1, 0]
    array = haloex_array(data=c_loc(u), size=2, element=element)
    call plan%create(context=context, length=2, send=send, recv=recv, element=element, memory=host, max_components=1, &
      transports="mpi", name="plan", stat=s, errmsg=m); call ok()
    call plan%tune(stat=s, errmsg=m); call ok()
    call plan%begin(u=u, components=1, stride=2, stream=null, event=null, stat=s, errmsg=m); call ok()
    call plan%progress(ready=ready, stat=s, errmsg=m); call ok()
    call plan%end(u=u, op=add, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call plan%exchange(u=u, op=add, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call plan%begin(u=c_loc(u), components=1, stride=2, size=2, stream=null, event=null, stat=s, errmsg=m); call ok()
    call plan%end(u=c_loc(u), op=add, components=1, stride=2, size=2, stream=null, stat=s, errmsg=m); call ok()
    call plan%exchange(u=c_loc(u), op=add, components=1, stride=2, size=2, stream=null, stat=s, errmsg=m); call ok()
    call plan%begin(u=array, components=1, stride=2, stream=null, event=null, stat=s, errmsg=m); call ok()
    call plan%end(u=array, op=add, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call plan%exchange(u=array, op=add, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call plan%begin(u=[array], stream=null, event=null, stat=s, errmsg=m); call ok()
    call plan%end(u=[array], op=add, stream=null, stat=s, errmsg=m); call ok()
    call plan%exchange(u=[haloex_array(c_loc(u), 2, element)], op=add, stream=null, stat=s, errmsg=m); call ok()
    call plan%wait(stat=s, errmsg=m); call ok()
    call plan%free(stat=s, errmsg=m); call ok()
    call expect(all(u == [1, 8]), "eight rounds of a plan")

    ids = [7, 0]
    call gather%create(context=context, ids=int(ids, c_int32_t), unique=.true., element=element, memory=host, &
      max_components=1, transports="mpi", name="unique", stat=s, errmsg=m); call ok()
    call gather%free(stat=s, errmsg=m); call ok()
    call gather%create(context=context, ids=ids, unique=no, element=element, memory=host, max_components=1, &
      transports="mpi", name="gather", stat=s, errmsg=m); call ok()
    call haloex_gather_make_unique(context=context, ids=ids, stat=s, errmsg=m); call ok()
    call gather%tune(stat=s, errmsg=m); call ok()
    call gather%begin(u=u, op=add, transposed=no, components=1, stride=2, stream=null, event=null, stat=s, errmsg=m); call ok()
    call gather%progress(ready=ready, stat=s, errmsg=m); call ok()
    call gather%end(u=u, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call gather%exchange(u=u, op=add, transposed=no, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call gather%begin(u=c_loc(u), op=add, transposed=no, components=1, stride=2, size=2, stream=null, event=null, &
      stat=s, errmsg=m); call ok()
    call gather%end(u=c_loc(u), components=1, stride=2, size=2, stream=null, stat=s, errmsg=m); call ok()
    call gather%exchange(u=c_loc(u), op=add, transposed=no, components=1, stride=2, size=2, stream=null, &
      stat=s, errmsg=m); call ok()
    call gather%begin(u=array, op=add, transposed=no, components=1, stride=2, stream=null, event=null, &
      stat=s, errmsg=m); call ok()
    call gather%end(u=array, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call gather%exchange(u=array, op=add, transposed=no, components=1, stride=2, stream=null, stat=s, errmsg=m); call ok()
    call gather%begin(u=[array], op=add, transposed=no, stream=null, event=null, stat=s, errmsg=m); call ok()
    call gather%end(u=[array], stream=null, stat=s, errmsg=m); call ok()
    call gather%exchange(u=[haloex_array_of(u=u)], op=add, transposed=no, stream=null, stat=s, errmsg=m); call ok()
    call gather%wait(stat=s, errmsg=m); call ok()
    call gather%free(stat=s, errmsg=m); call ok()
    call expect(all(u == [256, 8]), "eight rounds of a gather-scatter")

    c = 10 * me%rank + 1
    d = 10 * me%rank + 2
    halos = haloex_halo(recv_start=haloex_array_of(a), recv_end=haloex_array_of(b), send_start=haloex_array_of(c), &
      send_end=haloex_array_of(d))
    call ring%create(comm=MPI_COMM_WORLD, element=element, memory=host, tag=5, transports="mpi", stat=s, errmsg=m); call ok()
    call ring%wrap(recv_start=a, recv_end=b, send_start=c, send_end=d, count=1, stream=null, stat=s, errmsg=m); call ok()
    call ring%wrap(halos=halos, count=1, stream=null, stat=s, errmsg=m); call ok()
    call ring%free(stat=s, errmsg=m); call ok()
    call ring%create(comm=HALOEX_COMM_WORLD, element=element, memory=host, tag=5, transports="mpi", stat=s, errmsg=m); call ok()
    call ring%exchange(recv_start=a, recv_end=b, send_start=c, send_end=d, count=1, prev=other, next=other, stream=null, &
      stat=s, errmsg=m); call ok()
    call ring%exchange(halos=halos, count=1, prev=other, next=other, stream=null, stat=s, errmsg=m); call ok()
    call ring%wait(stat=s, errmsg=m); call ok()
    call ring%transport(rank=other, transport=transport, stat=s, errmsg=m); call ok()
    call ring%free(stat=s, errmsg=m); call ok()
    call haloex_copy(dst=c, src=a, count=1, memory=host, stream=null, stat=s, errmsg=m); call ok()
    call haloex_copy(dst=halos(1)%send_end, src=halos(1)%recv_end, count=1, memory=host, stream=null, stat=s, errmsg=m); call ok()
    call expect(all([c, d] == 10 * other + [2, 1]) .and. transport == HALOEX_TRANSPORT_MPI, "a ring")
  end subroutine TYPED
#undef TYPED
#undef ELEMENT_TYPE
#undef ELEMENT
