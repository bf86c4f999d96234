    ! w = A u on elements of m^3 points: the gradient, times the metric g, and then the gradient's transpose.
    integer, intent(in) :: elements
    real(real64), intent(in) :: d(m, m), dt(m, m), g(m, m, m, 6, elements), u(m, m, m, elements)
    real(real64), intent(out) :: w(m, m, m, elements)
    real(real64) :: flux(m, m, m, 3), r(m), s(m), t(m)
    integer :: e, j, k, l

    do e = 1, elements
      do k = 1, m
        do j = 1, m
          r = 0
          s = 0
          t = 0
          do l = 1, m
            r = r + d(:, l)*u(l, j, k, e)
            s = s + d(j, l)*u(:, l, k, e)
            t = t + d(k, l)*u(:, j, l, e)
          end do
          flux(:, j, k, 1) = g(:, j, k, 1, e)*r + g(:, j, k, 4, e)*s + g(:, j, k, 5, e)*t
          flux(:, j, k, 2) = g(:, j, k, 4, e)*r + g(:, j, k, 2, e)*s + g(:, j, k, 6, e)*t
          flux(:, j, k, 3) = g(:, j, k, 5, e)*r + g(:, j, k, 6, e)*s + g(:, j, k, 3, e)*t
        end do
      end do
      do k = 1, m
        do j = 1, m
          r = 0
          do l = 1, m
            r = r + (dt(:, l)*flux(l, j, k, 1) + dt(j, l)*flux(:, l, k, 2) + dt(k, l)*flux(:, j, l, 3))
          end do
          w(:, j, k, e) = r
        end do
      end do
    end do
