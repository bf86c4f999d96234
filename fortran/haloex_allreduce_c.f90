!> The C calls behind a context's all-reduce.
module haloex_allreduce_c_mod
  use, intrinsic :: iso_c_binding, only: c_int32_t, c_ptr
  use haloex_array_mod, only: haloex_array
  implicit none
  private
  public :: c_allreduce, c_allreduce_device, c_allreduce_begin, c_allreduce_end, c_allreduce_wait

  interface
    integer(c_int32_t) function c_allreduce(context, values, op) bind(C, name="haloex_allreduce")
      import :: c_int32_t, c_ptr, haloex_array
      implicit none
      type(c_ptr), value :: context
      type(haloex_array), intent(in), target :: values
      integer(c_int32_t), value :: op
    end function c_allreduce

    integer(c_int32_t) function c_allreduce_device(context, values, result, result_memory, op, stream) &
      bind(C, name="haloex_allreduce_device")
      import :: c_int32_t, c_ptr, haloex_array
      implicit none
      type(c_ptr), value :: context, stream
      type(haloex_array), intent(in), target :: values, result
      integer(c_int32_t), value :: result_memory, op
    end function c_allreduce_device

    integer(c_int32_t) function c_allreduce_begin(context, values, memory, op, stream) bind(C, name="haloex_allreduce_begin")
      import :: c_int32_t, c_ptr, haloex_array
      implicit none
      type(c_ptr), value :: context, stream
      type(haloex_array), intent(in), target :: values
      integer(c_int32_t), value :: memory, op
    end function c_allreduce_begin

    integer(c_int32_t) function c_allreduce_end(context, result, memory, stream) bind(C, name="haloex_allreduce_end")
      import :: c_int32_t, c_ptr, haloex_array
      implicit none
      type(c_ptr), value :: context, stream
      type(haloex_array), intent(in), target :: result
      integer(c_int32_t), value :: memory
    end function c_allreduce_end

    integer(c_int32_t) function c_allreduce_wait(context) bind(C, name="haloex_allreduce_wait")
      import :: c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: context
    end function c_allreduce_wait
  end interface
end module haloex_allreduce_c_mod
