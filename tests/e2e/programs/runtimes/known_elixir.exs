defmodule Shop.Cart do
  def total(items) do
    {Enum.map(items, &{spin(&1)})}
  end

  defp spin(0), do: 0
  defp spin(n), do: spin(n - 1)
end

Shop.Cart.total([200_000_000])
